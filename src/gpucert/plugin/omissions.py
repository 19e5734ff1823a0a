"""What the selected checks leave out, in words for every report."""

from collections import defaultdict
from collections.abc import Collection

from gpucert.results import CheckResult, NodeResult, Selected
from gpucert.text import count, excerpt, some

_ONE_GPU_A_POD = {"runtime.injection", "scheduling.contention"}
_ONE_GPU = (
    "No selected check shows that a pod which asks for one GPU sees only that one: the probe holds all of a node's. "
    "`-m runtime` does."
)


def of_selection(selected: Selected, unselected: Collection[str]) -> list[str]:
    found = [f"This run covers only what was selected: {excerpt(str(selected))}"] if str(selected) else []
    if selected.rerun_of:
        found.append(f"Only what run {selected.rerun_of} left open was repeated.")
    if unselected:
        found.append(f"It leaves out the GPUs of {count(len(unselected), 'node')}: {some(unselected)}.")
    return found


def notes(nodes: list[NodeResult], checks: list[CheckResult]) -> list[str]:
    places = defaultdict(list)
    for node in nodes:
        for vendor in node.left_out:
            places[vendor].append(node)
    found = [
        f"The selected checks leave out {count(sum(each.left_out[vendor] for each in own), f'{vendor} GPU')} "
        f"on {some(each.name for each in own)}."
        for vendor, own in places.items()
    ]
    ids = {each.id for each in checks}
    if "driver.visible" in ids and not ids & _ONE_GPU_A_POD and any(len(each.gpus) > 1 for each in nodes):
        found.append(_ONE_GPU)
    return found
