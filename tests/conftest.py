"""The order of the tests, and those that only `make test-all` runs."""

import pytest

THOROUGH = (
    "jobs/test_benchmark_job.py::test_allure_report_is_one",
    "jobs/test_nightly_job.py::test_pods_are_admitted",
    "jobs/test_nightly_job.py::test_command_of_the_job",
    "platform/test_healthy.py",
    "platform/test_claims.py::test_life_cycle[1.32",
    "platform/test_claims.py::test_life_cycle[1.33",
    "sandbox/test_kind.py",
    "sandbox/test_layouts.py",
    "sandbox/test_mishaps.py::test_flood_of_output",
    "sandbox/test_runs.py::test_two_workers_give",
    "sandbox/test_runs.py::test_slow_pull",
    "sandbox/test_sandbox_itself.py",
    "scale/test_forks.py",
    "scale/test_large_fleet.py",
    "scale/test_pace.py",
    "workloads/test_healthy.py::test_benchmark_reaches",
    "workloads/test_healthy.py::test_only_a_few_nodes_pull",
    "workloads/test_healthy.py::test_tensorrt_11",
    "workloads/test_models.py::test_downloaded_weights",
    "workloads/test_models.py::test_an_onnx_file",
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
    "field/test_fleet.py",
    "field/test_replay.py",
    "sandbox/test_runs.py",
    "sandbox/test_mishaps.py",
    "sandbox/test_faults.py",
    "sandbox/test_tenants.py",
    "sandbox/test_policies.py",
    "jobs/test_benchmark_job.py",
    "jobs/test_false_greens.py",
    "own_checks/test_runs.py",
    "sandbox/test_outputs.py",
    "field/test_dra_and_hami.py",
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
