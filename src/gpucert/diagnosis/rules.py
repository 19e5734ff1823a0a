"""From a message, and where it was seen, to the problem that it amounts to."""

import re
from dataclasses import replace

from gpucert.common.text import excerpt
from gpucert.diagnosis import findings, messages
from gpucert.diagnosis.messages import Source
from gpucert.inventory.node import GpuNode
from gpucert.model.outcomes import ClusterFault, Finding, Problem, Unsuited, Untested

RULES: list[tuple[str, Finding]] = [(each.pattern, each.finding) for each in messages.TABLE]

UNSUITED = re.compile(
    r"unsatisfied condition: (cuda>=|brand|arch)|no kernel image is available|unsupported toolchain|exec format error"
    r"|forward compatibility was attempted|driver is a stub library",
    re.IGNORECASE,
)
"""The image was built for a newer driver, or for another GPU or processor. An old card is not a broken card."""

ONE_SLOT_ONLY = re.compile("maximum request size for shared resources is 1|invalid request for sharing GPU")
"""NVIDIA's plugin and GKE's."""

_TROUBLE = re.compile(r"error|fail|fatal|panic|unable|cannot|could not|not found|denied|invalid|^[EF]\d{4} ", re.I)


def match(evidence: str, source: Source | None = None) -> Finding | None:
    """With no source, every rule counts."""
    fitting = (each for each in messages.TABLE if source is None or source in each.seen)
    return next((each.finding for each in fitting if re.search(each.pattern, evidence, re.IGNORECASE)), None)


def decisive(log: str, source: Source, most: int = 3) -> str:
    """The first lines that the deciding rule knows; else the last that tell of trouble; else the last of all."""
    lines = list(dict.fromkeys(filter(None, map(str.strip, log.splitlines()))))
    finding = match(log, source)
    known = [each for each in lines if match(each, source) == finding] if finding else []
    return " ".join(known[:most] or ([each for each in lines if _TROUBLE.search(each)] or lines)[-most:])


def unsuited(evidence: str, image_key: str) -> Untested:
    return Unsuited(f"the image does not suit this GPU or driver; set images.{image_key}: {excerpt(evidence)}")


def explain(evidence: str, otherwise: Finding, image_key: str = "vectoradd", source: Source | None = None) -> Problem:
    """The problem that a pod's or a tool's failure amounts to."""
    if UNSUITED.search(evidence):
        return unsuited(evidence, image_key)
    return ClusterFault(excerpt(evidence), match(evidence, source) or otherwise)


def dead_webhook(refusal: str) -> ClusterFault | None:
    """The API server did answer, and nobody can create what gpucert could not."""
    dead = match(refusal, "event") == findings.DEAD_WEBHOOK
    return ClusterFault(excerpt(refusal), findings.DEAD_WEBHOOK) if dead else None


def weighed(finding: Finding, node: GpuNode) -> Finding:
    """The finding in the terms of what this node runs, so that no advice names a part that it lacks."""
    strategies = {each.sharing.strategy for each in node.resources}
    by_claims = bool(node.devices) and all(each.claimed for each in node.advertised)
    if finding == messages.NO_CONTACT and by_claims:  # the DRA driver has read its devices from the kernel module
        return messages.NO_DEVICE_NODES
    pod = f"{findings.ON_NODE}; then read the log of"
    advice = [
        (findings.NOT_SCHEDULED, "hami" in strategies, "Read the logs of both containers of hami-scheduler"),
        (findings.HUNG, "mps" in strategies, f"{pod} the MPS control daemon; on the node: dmesg | grep -i xid"),
        (messages.NO_FABRIC, node.runs("driver"), f"{pod} the driver's pod, which runs the fabric manager"),
        (messages.NO_LIBRARIES, by_claims, "On {node}: check that the runtime reads the CDI files in /var/run/cdi"),
        (findings.UNHEALTHY, by_claims, "On {node}: dmesg; after the repair, restart the DRA driver's pod"),
    ]
    return next((replace(finding, next_step=step) for of, holds, step in advice if holds and of == finding), finding)
