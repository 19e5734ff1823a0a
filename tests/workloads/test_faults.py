"""Each fault of the workloads, on a node of its own."""

import pytest

from gpucert.sandbox.faults import workloads
from support.cluster import sandbox

CONFIG = {
    "llm": {"model": "smollm2:135m"},
    "triton": {"batch": 2},
    "tensorrt": {"batch": 2},
    "hardware": {"burn_in": 5},
}
EXPECTED = {
    "cpu-fallback": ("rapids.on_gpu triton.on_gpu llm.on_gpu", "workload", "does not run on the GPU"),
    "wrong-gpu": ("rapids.on_gpu triton.on_gpu tensorrt.on_gpu llm.on_gpu", "workload", "does not run on the GPU"),
    "wrong-under-load": (
        "rapids.sums triton.output tensorrt.output profiling.output llm.reply hardware.nccl hardware.burn_in",
        "hardware",
        "wrong results",
    ),
    "out-of-memory": (
        "rapids.on_gpu triton.serves tensorrt.on_gpu profiling.trace llm.in_vram hardware.nccl hardware.burn_in",
        "workload",
        "out of GPU memory",
    ),
    "overheats-under-load": ("hardware.health", "hardware", "slowed by heat"),
    "ecc-under-load": ("hardware.health", "hardware", "ECC"),
    "diag-fails": ("hardware.diag", "hardware", "DCGM's diagnostic"),
    "triton-image-missing": ("triton.serves", "image", "cannot be pulled"),
    "engine-build-fails": ("tensorrt.on_gpu profiling.trace", "workload", "cannot build an engine"),
    "triton-loses-count": ("triton.counters", "workload", "counters do not match"),
    "empty-trace": ("profiling.trace", "workload", "cannot trace"),
    "corrupt-interconnect": ("hardware.nccl", "hardware", "cannot exchange data"),
}
TWO_CARDS = ("wrong-gpu", "wrong-under-load", "out-of-memory", "corrupt-interconnect")
ODD = [
    {"name": "warns", "states": {0: {"fp16_speed": 0.2}}, "tracing": "no-kernel-data", "dcgm_needs_root": True},
    {"name": "skips", "states": {0: {"diagnostic": "skip"}}},
    {"name": "cut", "gpus": 2, "tool_output": "cut"},
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = [{"name": name, "gpus": 1 + (name in TWO_CARDS)} for name in workloads.FAULTS]
    nodes += [{"gpus": 1, **each} for each in ODD]
    with sandbox(tmp_path_factory.mktemp("faults"), nodes, [f"{x}@{x}" for x in workloads.FAULTS]) as running:
        yield running


@pytest.fixture(scope="module")
def run(cluster):
    nodes = [word for name in (*EXPECTED, *(each["name"] for each in ODD)) for word in ("--node", name)]
    suites = "cuda or rapids or triton or tensorrt or profiling or llm or hardware"
    return cluster.run("--profile", "nightly", "-m", suites, *nodes, config=CONFIG)


@pytest.mark.parametrize("fault", EXPECTED)
def test_fault_is_caught_and_named(run, fault):
    checks, layer, words = EXPECTED[fault]
    assert run.having("failed", fault) == set(checks.split())
    assert run.having("error", fault) == set()
    assert any(each["layer"] == layer and words in each["summary"] for each in run.causes(fault)), run.causes(fault)


def test_every_check_of_the_workloads_has_a_fault(run):
    assert {*EXPECTED, "hang-under-load"} == workloads.FAULTS.keys()
    others = {"cuda.vectoradd", "tensorrt.speedup", "profiling.kernels"}
    assert run.having("failed") == {each["id"] for each in run.result["checks"]} - others


def test_only_the_gpu_at_fault_is_blamed(run):
    for check in ("rapids.sums", "triton.output", "tensorrt.output", "hardware.burn_in"):
        gpus = run.check(check, "wrong-under-load")["gpus"]
        assert sorted(each["outcome"] for each in gpus.values()) == ["failed", "passed"]


def test_what_ran_on_the_cpu_is_not_measured_as_the_gpu(run):
    suites = {each["metric"].split(".")[0] for each in run.result["measurements"] if each["node"] == "cpu-fallback"}
    assert suites == {"tensorrt", "hardware"}


def test_slow_fp16_and_a_trace_without_kernels_only_warn(run):
    assert run.having("failed", "warns") == set()
    assert "times the speed of FP32" in run.check("tensorrt.speedup", "warns")["warnings"][0]
    assert "no kernel data" in run.check("profiling.kernels", "warns")["warnings"][0]


@pytest.mark.parametrize(("node", "key"), [("warns", "hardware.diag_as_root"), ("skips", "hardware.diag_level")])
def test_a_diagnostic_that_did_not_run_is_no_pass(run, node, key):
    assert run.check("hardware.diag", node)["outcome"] == "untested"
    assert key in run.check("hardware.diag", node)["message"]


def test_cut_output_is_an_error(run):
    assert run.having("error", "cut") >= {"tensorrt.on_gpu", "profiling.trace", "hardware.diag", "hardware.nccl"}
    assert run.having("failed", "cut") == set()


def test_a_hang_is_named_with_its_gpu(cluster):
    config = {"timeouts": {"kernel": 5}, "triton": {"batch": 1}}
    run = cluster.run("-m", "triton", "--node", "hang-under-load", config=config)
    (cause,) = run.causes()
    assert (run.code, cause["summary"], len(cause["gpus"])) == (1, "A workload hangs on a GPU", 1)
    assert cluster.leftovers() == []


def test_a_language_model_that_does_not_exist_is_named(cluster):
    run = cluster.run("-m", "llm", "--node", "corrupt-interconnect", config={"llm": {"model": "absent:1b"}})
    assert run.having("failed") == {"llm.in_vram"}
    assert ["cannot be fetched" in each["summary"] for each in run.causes()] == [True]
