"""What `--act` has left on a node."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from gpucert.kube import labels
from gpucert.kube.objects import Obj, annotations_of, dig, labels_of

MANAGER = "gpucert-actions"
"""The field manager of every action."""
Failures = Mapping[str, list[str]]
"""By check, the GPUs that it failed on. With none, it failed on the node."""
_FAILURES: TypeAdapter[Failures] = TypeAdapter(Failures)


@dataclass(frozen=True)
class Marks:
    quarantine: str | None = None
    """`taint` or `cordon`, while that mark is there and is still gpucert's."""
    failures: Failures = field(default_factory=dict)
    """Those that have not passed since."""


def of(node: Obj) -> Marks:
    means = labels_of(node).get(labels.QUARANTINED)
    tainted = means == "taint" and any(x["key"] == labels.FAILED for x in dig(node, "spec", "taints", default=[]))
    cordoned = means == "cordon" and dig(node, "spec", "unschedulable") and _cordoned_by(node) == {MANAGER}
    return Marks(means if tainted or cordoned else None, _failures(annotations_of(node).get(labels.FAILURES)))


def written(failures: Failures) -> str | None:
    return json.dumps(failures, sort_keys=True) if failures else None


def _failures(text: str | None) -> Failures:
    try:
        return _FAILURES.validate_json(text) if text else {}
    except ValidationError:  # somebody has edited it
        return {}


def _cordoned_by(node: Obj) -> set[str]:
    """Whoever uncordons a node and cordons it again takes the field over."""
    entries = dig(node, "metadata", "managedFields", default=[])
    return {each.get("manager") for each in entries if "f:unschedulable" in dig(each, "fieldsV1", "f:spec", default={})}
