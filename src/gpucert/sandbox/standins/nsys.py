"""Stands in for `nsys profile` and `nsys stats`. The stand-in for trtexec reports its work to it."""

import argparse
import json
import os
import subprocess
from pathlib import Path

from . import gpu

_KERNELS_PER_RUN = 250
_REPORTS = {
    "cuda_api_sum": ("CUDA API Summary", "Num Calls", "CUDA trace data"),
    "cuda_gpu_kern_sum": ("CUDA GPU Kernel Summary", "Instances", "CUDA kernel data"),
    "cuda_gpu_mem_time_sum": ("CUDA GPU MemOps Summary (by Time)", "Count", "GPU memory data"),
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="nsys", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    profile, stats = commands.add_parser("profile"), commands.add_parser("stats")
    profile.add_argument("--trace")
    for name in ("--sample", "--cpuctxsw"):
        profile.add_argument(name, choices=["none", "process-tree", "system-wide"])
    profile.add_argument("--cuda-graph-trace", choices=["graph", "node"])
    profile.add_argument("--output", default="report1")
    profile.add_argument("program", nargs=argparse.REMAINDER)
    stats.add_argument("--report", default=",".join(_REPORTS))
    stats.add_argument("file", type=Path)
    options = parser.parse_args(arguments)
    if options.command == "stats":
        return _stats(options.file, options.report.split(","))
    Path(report := f"{options.output}.nsys-rep").write_text("{}", encoding="utf-8")
    code = subprocess.run(options.program, env={**os.environ, "SIMULATED_TRACE": report}, check=False).returncode
    print(f"Generated:\n\t{report}")
    return code


def _stats(file: Path, reports: list[str]) -> int:
    trace, tracing = json.loads(file.read_text(encoding="utf-8")), gpu.machine()["tracing"]
    rows: dict[str, list[tuple[int, int, str]]] = {}
    if trace and tracing != "empty":
        launches = trace["runs"] * _KERNELS_PER_RUN
        rows["cuda_api_sum"] = [(launches * 4000, launches, "cuLaunchKernel"), (90_000, 2, "cudaMemcpyAsync")]
        if tracing == "right":
            rows["cuda_gpu_kern_sum"] = [(trace["ns"], launches, "void simulated::convolve<float, (int)128>(T1 *)")]
            rows["cuda_gpu_mem_time_sum"] = [(52_000, 1, "[CUDA memcpy Host-to-Device]")]
    database = file.with_suffix(".sqlite")
    print(f"Generating SQLite file {database} from {file}")
    for name in reports:
        title, counted, data = _REPORTS[name]
        print(f"Processing [{database}] with [/opt/nvidia/nsight-systems/host-linux-x64/reports/{name}.py]... ")
        if name not in rows:
            print(f"SKIPPED: {database} does not contain {data}.\n")
            continue
        columns = [
            "Time (%)",
            "Total Time (ns)",
            counted,
            *(f"{x} (ns)" for x in ("Avg", "Med", "Min", "Max", "StdDev")),
        ]
        print(f"\n ** {title} ({name}):\n\n {'  '.join(columns)}  Name")
        print(" " + "  ".join("-" * len(each) for each in [*columns, "Name"]))
        for total, count, what in rows[name]:
            share, each = 100 * total / sum(row[0] for row in rows[name]), total // count
            print(f" {share:8.1f}  {total:15,}  {count:9,}  {each:,.1f}  {each:,.1f}  {each:,}  {each:,}  0.0  {what}")
        print()
    return 0
