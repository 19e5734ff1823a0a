"""Reducing the faults of all checks to causes: the lowest layer on each node, and each kind of fault once."""

from collections import defaultdict
from collections.abc import Iterable

from gpucert.outcomes import LAYERS, Finding
from gpucert.results import Cause, Suspicion

EVIDENCE_LINES = 20
_SHOW_IN_MANY_WAYS = ("runtime", "device-plugin")
"""One fault in these layers fails different probes differently. The first to meet it names it."""


def causes(suspicions: Iterable[Suspicion]) -> list[Cause]:
    by_node: dict[str | None, list[Suspicion]] = defaultdict(list)
    for each in sorted(suspicions, key=lambda each: (each.blocked, LAYERS.index(each.finding.layer))):
        if not any(_explains(lower, each) for lower in by_node[each.node]):
            by_node[each.node].append(each)

    by_finding: dict[Finding, list[Suspicion]] = defaultdict(list)
    for node in sorted(by_node, key=lambda node: node or ""):
        for each in by_node[node]:
            by_finding[each.finding].append(each)
    found = [_cause(finding, group) for finding, group in by_finding.items()]
    return sorted(found, key=lambda cause: (LAYERS.index(cause.layer), cause.summary))


def _explains(lower: Suspicion, higher: Suspicion) -> bool:
    """A fault accounts for those above it on the same GPU; a fault of the whole node, for those on any of its GPUs."""
    if higher.blocked and LAYERS.index(lower.finding.layer) <= LAYERS.index(higher.finding.layer):
        return True
    if lower.finding == higher.finding:
        return lower.gpu == higher.gpu or higher.gpu is None
    if lower.gpu is not None:
        return lower.gpu == higher.gpu
    if lower.node is not None and lower.finding.layer == higher.finding.layer in _SHOW_IN_MANY_WAYS:
        return True
    return lower.node is not None and LAYERS.index(lower.finding.layer) < LAYERS.index(higher.finding.layer)


def _cause(finding: Finding, group: list[Suspicion]) -> Cause:
    nodes = list(dict.fromkeys(each.node for each in group if each.node))
    lines = [": ".join(filter(None, (each.node, each.gpu, each.evidence))) for each in group]
    return Cause(
        layer=finding.layer,
        nodes=nodes,
        gpus=list(dict.fromkeys(each.gpu for each in group if each.gpu)),
        summary=finding.summary,
        evidence=lines[:EVIDENCE_LINES],
        next_step=finding.next_step.replace("{node}", nodes[0] if nodes else "NODE"),
    )
