"""The order of the tests, and those that only `make test-all` runs."""

import pytest

THOROUGH = (
    "platform/test_healthy.py",
    "platform/test_claims.py::test_life_cycle[1.32",
    "platform/test_claims.py::test_life_cycle[1.33",
    "sandbox/test_kind.py",
    "sandbox/test_layouts.py",
    "sandbox/test_runs.py::test_two_workers_give",
    "sandbox/test_runs.py::test_slow_pull",
    "sandbox/test_sandbox_itself.py::test_sandbox_runs_as_a_normal_user",
    "scale/test_large_fleet.py",
    "scale/test_pace.py::test_workers_share",
    "workloads/test_healthy.py::test_benchmark_reaches",
    "workloads/test_healthy.py::test_only_a_few_nodes_pull",
    "workloads/test_healthy.py::test_tensorrt_11",
)
"""With these, CI would take more than 20 minutes on two cores."""

LONGEST = (
    "sandbox/test_sandbox_itself.py",
    "kubelet/test_suites.py",
    "sandbox/test_other_runs.py",
    "platform/test_healthy.py",
    "workloads/test_faults.py",
    "platform/test_faults.py",
    "workloads/test_healthy.py",
    "sandbox/test_runs.py",
    "sandbox/test_mishaps.py",
    "sandbox/test_faults.py",
    "sandbox/test_tenants.py",
    "sandbox/test_policies.py",
    "platform/test_claims.py",
    "platform/test_drills.py",
)
"""These go first, so that the workers end together."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(THOROUGH):
            item.add_marker(pytest.mark.thorough)
    places = {f"tests/{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))
