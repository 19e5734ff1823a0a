"""From a node's verdict, and its object as it is now, to what is to change. Nothing here asks the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpucert.actions import standing
from gpucert.actions.standing import OfCluster
from gpucert.common.text import count, excerpt, printable, some
from gpucert.config.operations import Actions
from gpucert.inventory import marks
from gpucert.kube import labels
from gpucert.kube.objects import Obj, condition, dig, labels_of
from gpucert.records.node_verdicts import NodeVerdict

CONDITION = "GPUCertified"
_NOT_THE_NODES = ("scheduler", "image", "monitoring")
"""A fault in these layers says nothing against a node's GPUs, and no quarantine would help."""


class Step(NamedTuple):
    kind: Literal["condition", "quarantine", "release", "admit"]
    detail: str
    withheld: bool = False


@dataclass
class Changes:
    steps: list[Step] = field(default_factory=list)
    metadata: Obj = field(default_factory=dict)
    spec: Obj = field(default_factory=dict)
    condition: Obj | None = None
    outstanding: bool = False
    """Some failure has not passed again."""


def decide(
    node: Obj, verdict: NodeVerdict, cluster: OfCluster, settings: Actions, no_room: Callable[[], str | None], now: str
) -> Changes:
    """`no_room` tells why no further node may go into quarantine."""
    found, left = Changes(), marks.of(node)
    failures = standing.outstanding(left.failures, verdict, cluster)
    found.outstanding = bool(failures)
    certified = verdict.verdict == "pass" and verdict.probed and not failures and not _has_waived_fault(verdict)
    if failures != left.failures and (settings.condition or settings.quarantine):
        found.metadata["annotations"] = {labels.FAILURES: marks.written(failures)}
    taints = list(dig(node, "spec", "taints", default=[]))
    if settings.quarantine and verdict.verdict == "fail" and not left.quarantine:
        _quarantine(found, node, verdict, settings.quarantine, no_room)
    elif settings.quarantine and left.quarantine and left.failures and not failures:
        found.spec = {"unschedulable": None} if left.quarantine == "cordon" else _without(taints, labels.FAILED)
        found.steps.append(Step("release", f"lift the {left.quarantine}, since {some(left.failures, 4)} passed again"))
    elif settings.quarantine and left.quarantine and verdict.verdict != "fail":
        found.steps.append(Step("release", f"{some(failures, 4) or 'what failed'} has not passed again", withheld=True))
    if settings.quarantine and labels.QUARANTINED in labels_of(node) and left.failures and not failures:
        found.metadata["labels"] = {labels.QUARANTINED: None}
    if certified and any(each["key"] == settings.admit for each in taints):
        found.spec |= _without(found.spec.get("taints", taints) or [], settings.admit)
        found.steps.append(Step("admit", f"remove the taint {settings.admit}"))
    if settings.condition:
        _set_condition(found, node, verdict, now, certified=certified, mended=bool(left.failures) and not failures)
    return found


def _has_waived_fault(verdict: NodeVerdict) -> bool:
    return any(each.standing == "waived" for each in verdict.entries)


def _without(taints: list[Obj], key: str | None) -> Obj:
    return {"taints": [each for each in taints if each["key"] != key] or None}


def _quarantine(found: Changes, node: Obj, verdict: NodeVerdict, means: str, no_room: Callable[[], str | None]) -> None:
    taints, (layer, summary) = dig(node, "spec", "taints", default=[]), _gravest(verdict)
    marked = any(x["key"] == labels.FAILED for x in taints) if means == "taint" else dig(node, "spec", "unschedulable")
    if layer in _NOT_THE_NODES:
        why: str | None = f"a fault of the {layer} layer says nothing against its GPUs"
    else:
        why = f"somebody else has set that {means}" if marked else no_room()
    if why:
        found.steps.append(Step("quarantine", why, withheld=True))
        return
    own = {"key": labels.FAILED, "effect": "NoSchedule"}
    found.spec = {"taints": [*taints, own]} if means == "taint" else {"unschedulable": True}
    found.metadata["labels"] = {labels.QUARANTINED: means}
    what = f"taint with {labels.FAILED}:NoSchedule" if means == "taint" else "cordon"
    found.steps.append(Step("quarantine", f"{what}, for [{layer}] {summary}"))


def _gravest(verdict: NodeVerdict) -> tuple[str, str]:
    found: list[tuple[str, str]] = [(each.layer, each.summary) for each in verdict.causes]
    found += [(x.layer or "unknown", f"{x.id} fails") for x in verdict.checks if x.outcome == "failed" and not x.waived]
    return next((each for each in found if each[0] not in _NOT_THE_NODES), found[0])


def _set_condition(found: Changes, node: Obj, verdict: NodeVerdict, now: str, *, certified: bool, mended: bool) -> None:
    if verdict.verdict == "fail":
        layer, summary = _gravest(verdict)
        checks = some(dict.fromkeys(each.check for each in verdict.entries if each.standing == "failed"), 4)
        status, reason = "False", f"{layer.title().replace('-', '')}Fault"
        message = f"[{layer}] {summary} ({checks})"
    elif certified:
        status, reason, message = "True", "Passed", f"{count(verdict.node.gpus_tested, 'GPU')} passed"
    elif mended:
        status, reason, message = "Unknown", "Mended", "What failed has passed again, and not all was tested"
    else:
        return
    was, message = condition(node, CONDITION), printable(excerpt(message))
    found.condition = {
        "type": CONDITION,
        "status": status,
        "reason": reason,
        "message": message,
        "lastHeartbeatTime": now,
        "lastTransitionTime": was.get("lastTransitionTime", now) if was.get("status") == status else now,
    }
    if (was.get("status"), was.get("message")) != (status, message):
        found.steps.append(Step("condition", f"set {CONDITION}={status}: {message}"))
