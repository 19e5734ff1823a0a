"""The longest files go first, so that the workers end together."""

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


def pytest_collection_modifyitems(items):
    places = {f"tests/{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))
