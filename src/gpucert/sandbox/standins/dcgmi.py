"""Stands in for `dcgmi diag --json`."""

import argparse
import json
from typing import Any

from . import gpu, nv_hostengine

_TESTS = (
    (1, "Deployment", "software"),
    (2, "Hardware", "memory"),
    (2, "Integration", "pcie"),
    (3, "Hardware", "diagnostic"),
    (3, "Stress", "targeted_stress"),
    (4, "Hardware", "memtest"),
)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="dcgmi", allow_abbrev=False)
    parser.add_argument("command", choices=["diag"])
    parser.add_argument("-r", "--run", type=int, choices=[1, 2, 3, 4], required=True)
    parser.add_argument("-i", "--entity-id", required=True)
    parser.add_argument("-j", "--json", action="store_true", required=True)
    options = parser.parse_args(arguments)
    if not nv_hostengine.marker().exists():
        print("Error: unable to establish a connection to the specified host: localhost")
        return 255
    cards = [each.uuid for each in gpu.allocated()]
    if gpu.machine()["dcgm_needs_root"]:
        return _refuse("Error: Unable to complete diagnostic. Return: (-29) Host engine is running as non-root.")
    if options.entity_id not in cards or options.entity_id.startswith("MIG-"):
        return _refuse("Error: Unsupported entities are indicated.")
    device, number = gpu.Gpu(options.entity_id), cards.index(options.entity_id)
    tests = [(kind, _test(name, device, number, options.run)) for level, kind, name in _TESTS if level <= options.run]
    report = {
        "DCGM Diagnostic": {"test_categories": [{"category": kind, "tests": [test]} for kind, test in tests]},
        "metadata": {"Driver Version Detected": gpu.machine()["driver"], "version": nv_hostengine.version()},
    }
    print(json.dumps(report, indent="\t"))
    return 226 if any(test["test_summary"]["status"] == "Fail" for _, test in tests) else 0


def _refuse(message: str) -> int:
    print(json.dumps({"DCGM Diagnostic": {"runtime_error": message, "version": nv_hostengine.version()}}, indent="\t"))
    return 227


def _test(name: str, device: gpu.Gpu, number: int, level: int) -> dict[str, Any]:
    state, warnings = device.facts["diagnostic"], []
    if name == "software" and not device.facts["persistence_mode"]:
        warnings.append(
            {"error_id": 29, "warning": f"Persistence Mode: Persistence mode for GPU {number} is disabled."}
        )
    if state == "fail" and name == ("memory" if level > 1 and gpu.machine()["ecc"] else "software"):
        warnings.append({"error_id": 52, "warning": f"Found 12 faulty memory elements on GPU {number}"})
    skipped = (state == "skip" and name != "software") or (name == "memory" and not gpu.machine()["ecc"])
    status = "Fail" if warnings else "Skip" if skipped else "Pass"
    result = {
        "entity_group": "GPU",
        "entity_id": number,
        "status": status,
        **({"warnings": warnings} if warnings else {}),
    }
    return {"name": name, "results": [result], "test_summary": {"status": status}}
