"""What a failed check shows of its probe's evidence."""

from gpucert.probes.evidence import Evidence
from gpucert.probes.exhibits import MOST_CHARACTERS, exhibits
from gpucert.probes.pod import Pod


def script(*commands, unfinished=""):
    parts = "".join(f"##gpucert begin {name}\n{said}\n##gpucert exit {code}\n" for name, said, code in commands)
    return f"##gpucert start\n{parts}" + (f"##gpucert begin {unfinished}\nso far" if unfinished else "##gpucert done")


def kept(*logs, gpus=()):
    evidence = Evidence("probe", node="n")
    for number, log in enumerate(logs):
        evidence.keep_manifest(body := {"metadata": {"name": f"pod-{10**number}"}})
        pod = Pod(body, {"e": {"reason": f"Pulled{number}"}}, log=log)
        evidence.keep_pod(pod, with_status=False, gpu=dict(enumerate(gpus)).get(number))
    return evidence


def shown(evidence, *gpus):
    return {each.name: each.text for each in exhibits(evidence, gpus)}


def test_a_gpu_shows_its_own_output_with_its_own_pod():
    others = [(f"add GPU-{number}", "Test PASSED" * 200, 0) for number in range(2, 9)]
    found = shown(kept(script(("add GPU-0", "fine", 0)), script(("add GPU-1", "wrong", 1), *others)), "GPU-1")
    assert found == {
        "add GPU-1 (exit 1)": "wrong",
        "pod-10.yaml": "metadata:\n  name: pod-10\n",
        "pod-10 events": "Pulled1:\n",
    }


def test_a_part_of_a_gpu_counts_as_that_gpu_and_a_hang_shows_how_far_it_came():
    evidence = kept(script(("add MIG-2", "other", 1), unfinished="add MIG-1"))
    evidence.parts = {"MIG-1": "GPU-1", "MIG-2": "GPU-2"}
    outputs = [(each.name, each.text, each.gpu) for each in exhibits(evidence, ["GPU-1"]) if each.kind == "output"]
    assert outputs == [("add MIG-1 (never ended)", "so far", "GPU-1")]


def test_a_shared_command_that_failed_is_shown_too():
    found = shown(kept(script(("list", "all", 0), ("build", "no room", 1), ("run GPU-1", "no engine", 1))), "GPU-1")
    assert (found["build (exit 1)"], "list (exit 0)" in found) == ("no room", False)


def test_a_pod_of_one_gpu_shows_its_whole_log():
    found = shown(kept("first", "second", gpus=["GPU-0", "GPU-1"]), "GPU-0")
    assert (found["pod-1.log"], "pod-10.log" in found) == ("first", False)


def test_a_fault_of_the_node_shows_both_ends_of_a_long_log_without_its_secrets():
    log = shown(kept("begin https://me:hunter2@example.com " + "x" * 50_000 + " end"))["pod-1.log"]
    assert (log[:5], log[-3:], "hunter2" in log) == ("begin", "end", False)
    assert len(log) < MOST_CHARACTERS + 10
