"""Stands in for nccl-tests' all_reduce_perf, with one size of message. The slowest card sets the pace."""

import argparse

from . import gpu


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="all_reduce_perf")
    defaults = {"ngpus": 1, "minbytes": 2**25, "maxbytes": 2**25, "check": 1, "warmup_iters": 1, "iters": 20}
    for name, default in {**defaults, "run_cycles": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args(arguments)
    devices, size = gpu.visible()[: options.ngpus], options.maxbytes
    print(f"# nThread 1 nGpus {options.ngpus} minBytes {options.minbytes} maxBytes {size} validation: {options.check}")
    if len(devices) < options.ngpus or any(each.full for each in devices):
        reason = "invalid device ordinal" if len(devices) < options.ngpus else "out of memory"
        print(f"probe: Test CUDA failure common.cu '{reason}'")
        return 2
    for rank, device in enumerate(devices):
        address = device.facts["bus"][4:-2]
        print(f"#  Rank {rank:2} Group  0 Pid      7 on      probe device {rank:2} [{address}] {device.model}")
        device.launch()
    print("NCCL version 2.30.4+cuda12.9")
    print("#       size         count      type   redop    root" + "     time   algbw   busbw #wrong" * 2)
    wrong = 512 * (gpu.machine()["interconnect"] == "corrupts" or any(each.wrong for each in devices))
    slowest, rates = min(devices, key=lambda each: each.facts["speed"]), []
    for _ in range(options.run_cycles):
        slowest.drift()
        rates.append(slowest.rate("bus_gb_s"))
        algorithm = rates[-1] * len(devices) / max(1, 2 * (len(devices) - 1))
        bus, checked = rates[-1] * (len(devices) > 1), wrong if options.check else "N/A"
        half = f"  {size / algorithm / 1000:7.1f}  {algorithm:6.2f}  {bus:6.2f}  {checked:>6}"
        print(f"{size:12}  {size // 4:12}     float     sum      -1{half}{half}")
    print(f"# Out of bounds values : {f'{2 * len(rates)} FAILED' if wrong else '0 OK'}")
    print(f"# Avg bus bandwidth    : {sum(rates) / len(rates):g} \n#")
    return 1 if wrong else 0
