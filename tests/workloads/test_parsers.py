"""The parsers of the workloads' tools, on real captures."""

import random
import shutil
import subprocess
from dataclasses import asdict

import pytest
from pydantic import BaseModel

from gpucert.parsers import Unreadable, dcgmi_diag, df, nccl, nsys, ollama, pod_json, triton_metrics, trtexec
from support import captures


@captures.each("trtexec")
def test_trtexec(text, expected):
    log = trtexec.parse(text)
    performance = log.performance
    assert {
        "result": "PASSED" if log.passed else "FAILED",
        "version_tag": log.version_tag,
        "version": log.version,
        "device": log.device,
        "precision": log.precision,
        "throughput_qps": performance and performance.throughput_qps,
        "latency_mean_ms": performance and performance.latency_mean_ms,
        "gpu_compute_mean_ms": performance and performance.compute_mean_ms,
        "gpu_compute_p99_ms": performance and performance.compute_p99_ms,
        "error_lines": len(log.errors),
    } == expected


@captures.each("triton-metrics")
def test_triton_metrics(text, expected):
    scrape = triton_metrics.parse(text)
    assert {
        "samples": len(scrape.samples),
        "metric_names": sorted({each.name for each in scrape.samples}),
        "models": list(scrape.models),
        "request_success": [each.successes for each in scrape.models.values()],
        "gpu_uuids": scrape.gpu_uuids,
    } == expected


def test_triton_failures_add_up_over_their_reasons_and_gpus_are_named():
    more = """
nv_inference_request_failure{model="tensorrt_llm",reason="OTHER",version="1"} 1
nv_inference_request_failure{model="tensorrt_llm",reason="BACKEND",version="1"} 2
nv_gpu_power_usage{gpu_uuid="GPU-42"} 11.488
"""
    scrape = triton_metrics.parse(captures.text("triton-metrics/trtllm-base-idle.prom") + more)
    assert (scrape.models["tensorrt_llm"].failures, scrape.gpu_uuids) == (3, ["GPU-42"])


@captures.each("nsys-stats")
def test_nsys(text, expected):
    summaries = nsys.parse(text)
    top = summaries.kernels[0]
    assert {
        "kernel_rows": len(summaries.kernels),
        "kernel_total_ns": sum(each.total_ns for each in summaries.kernels),
        "top_kernel": {
            "time_pct": top.time_percent,
            "total_ns": top.total_ns,
            "instances": top.count,
            "name": top.name,
        },
        "skipped_reports": summaries.skipped,
    } == expected
    assert any("LaunchKernel" in each.name for each in summaries.api_calls)
    assert any("memcpy" in each.name for each in summaries.memory_operations)


@captures.each("ollama-logs")
def test_ollama_log(text, expected):
    log = ollama.parse_log(text)
    found = {"version": log.version, "gpu_detected": bool(log.gpus), "devices": list(map(asdict, log.devices))}
    assert found == {key: expected[key] for key in found}


def test_ollama_log_from_0_12_4_on():
    gpu = 'id=GPU-1 filter_id="" library=CUDA compute=7.5 name=CUDA0 description="Tesla T4" driver=13.0'
    cpu = 'id=cpu library=cpu compute="" name=cpu description=cpu driver="" pci_id=""'
    on_gpu, on_cpu = (
        ollama.parse_log(f'msg="inference compute" {x} total="8 GiB" available="7 GiB"') for x in (gpu, cpu)
    )
    assert [(each.id, each.library, each.name) for each in on_gpu.gpus] == [("GPU-1", "cuda", "Tesla T4")]
    assert on_cpu.gpus == []


def test_ollama_generation_is_not_its_prompt_rate_and_loses_its_spinner():
    text = "\x1b[?25l\u2819 \x1b[KPar\x1b[?25his\n\ntotal duration: 1s\nprompt eval rate: 900.00 tokens/s\n"
    assert ollama.parse_generation(text + "eval rate:   41.50 tokens/s\n") == ollama.Generation("Paris", 41.5)
    with pytest.raises(Unreadable):
        ollama.parse_generation(text)


@pytest.mark.parametrize(
    ("processor", "percent"), [("100% GPU", 100), ("100% CPU", 0), ("48%/52% CPU/GPU", 52), ("0%/100% CPU/GPU", 99)]
)
def test_ollama_ps(processor, percent):
    assert ollama.parse_gpu_percent(f"NAME ID SIZE PROCESSOR\nm:latest a8b0 820 MB  {processor}  2048\n") == percent


@captures.each("nccl-tests")
def test_nccl(text, expected):
    result = nccl.parse(text)
    largest = max(result.rows, key=lambda row: row.size_bytes)
    assert {
        "ranks": result.ranks,
        "rows": len(result.rows),
        "largest_size_bytes": largest.size_bytes,
        "busbw_at_largest_out_of_place": largest.bus_gb_s,
        "busbw_at_largest_in_place": largest.bus_gb_s_in_place,
        "peak_busbw_out_of_place": max(row.bus_gb_s for row in result.rows),
        "avg_bus_bandwidth": result.average_bus_gb_s,
        "out_of_bounds": f"{result.out_of_bounds} OK",
    } == expected
    assert {row.wrong for row in result.rows} == ({0} if "#wrong" in text else {None})


@captures.each("dcgmi-diag")
def test_dcgmi_diag(text, expected):
    result = dcgmi_diag.parse(text)
    assert {
        "top_key": "DCGM Diagnostic",
        "version": result.version,
        "driver": result.driver,
        "tests": {each.name: each.status for each in result.tests},
        "error_ids": [complaint.error_id for each in result.tests for complaint in each.complaints],
    } == expected
    assert [each.name for each in result.tests if each.only_persistence_mode] == ["software"]


def test_df_of_this_machine():
    text = subprocess.run(["df", "-Pk", "/"], capture_output=True, text=True, check=True).stdout
    found, due = df.parse(text), shutil.disk_usage("/")
    assert found.size_bytes == pytest.approx(due.total, abs=1024)
    assert found.available_bytes == pytest.approx(due.free, abs=due.total / 100)
    with pytest.raises(Unreadable, match="Filesystem"):
        df.parse(text.partition("\n")[0])


CUT_BEFORE = [
    (trtexec.parse, "trtexec/trt10.16-build-and-run.log", "&&&& PASSED"),
    (triton_metrics.parse, "triton-metrics/trtllm-base-idle.prom", "nv_inference_compute_output_duration_us{"),
    (nsys.parse, "nsys-stats/stats-2024.6-pytorch.txt", "[CUDA memcpy"),
    (ollama.parse_log, "ollama-logs/cpu-fallback.log", "available="),
    (nccl.parse, "nccl-tests/gh200-2node-good.log", "19.7866"),
    (dcgmi_diag.parse, "dcgmi-diag/gb10-level2-plugins-allowed.json", '"version"'),
]


@pytest.mark.parametrize(("parse", "name", "needed"), CUT_BEFORE, ids=[each[1] for each in CUT_BEFORE])
def test_cut_output_is_an_error_that_quotes_it(parse, name, needed):
    text = captures.text(name)
    end = text.index(needed)
    for length in [0, end, *random.Random(4).sample(range(end), 60)]:
        with pytest.raises(Unreadable, match=r": '.*'$") as raised:
            parse(text[:length])
        assert raised.value.outcome == "error"


@pytest.mark.parametrize(
    ("parse", "name", "right", "garbled"),
    [
        (trtexec.parse, "trtexec/trt10.16-build-and-run.log", "15374.3 qps", "nan qps"),
        (trtexec.parse, "trtexec/trt10.16-build-and-run.log", "15374.3 qps", "0 qps"),
        (triton_metrics.parse, "triton-metrics/trtllm-base-idle.prom", '"1"} 0', '"1"} zero'),
        (triton_metrics.parse, "triton-metrics/trtllm-base-idle.prom", '"1"} 0', '"1"} NaN'),
        (nsys.parse, "nsys-stats/thousands-separators.txt", "12,933,116", "12,9#3,116"),
        (nccl.parse, "nccl-tests/gh200-2node-good.log", "122.57", "12?.57"),
        (dcgmi_diag.parse, "dcgmi-diag/gb10-level2-plugins-allowed.json", '"Pass"', '"Pa55"'),
    ],
)
def test_garbled_output_is_an_error(parse, name, right, garbled):
    with pytest.raises(Unreadable):
        parse(captures.text(name).replace(right, garbled))


class Report(BaseModel):
    rates: pod_json.Samples


@pytest.mark.parametrize("rates", ["[1, 2, 3, 4]", "[1, 2, 3, 4, 0]", "[1, 2, 3, 4, NaN]", "[1, 2, 3, 4, 5"])
def test_a_result_needs_five_real_samples(rates):
    assert pod_json.parse('a warning\n{"rates": [1, 2, 3, 4, 5]}\n', Report).rates == [1, 2, 3, 4, 5]
    with pytest.raises(Unreadable, match="1, 2, 3"):
        pod_json.parse(f'{{"rates": {rates}}}', Report)
