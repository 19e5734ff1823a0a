"""The pods of the GPU stack, whoever installed them: drivers, toolkit, plugins, validators and exporters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from gpucert.kube.objects import Obj, condition, dig, labels_of, name_of, timestamp, untolerated

Role = Literal[
    "driver",
    "toolkit",
    "cuda-validator",
    "validator",
    "mig-manager",
    "mps",
    "device-plugin",
    "hami",
    "dra-nvidia",
    "dra-intel",
    "gfd",
    "dcgm",
    "exporter",
]

_NAMES: dict[Role, str] = {
    "driver": r"nvidia-(gpu-)?driver(-daemonset|-installer|-\S+-\w+$|$)",
    "toolkit": r"nvidia-container-toolkit",
    "cuda-validator": r"nvidia-cuda-validator",
    "validator": r"nvidia-(operator|dra)-validator",
    "mig-manager": r"nvidia-mig-manager",
    "mps": r"mps-control-daemon",
    "gfd": r"gpu-feature-discovery",
    "hami": r"hami-device-plugin",
    "dra-nvidia": r"nvidia-dra-driver\S*kubelet-plugin|dra-driver-nvidia-gpu\S*kubelet-plugin",
    "dra-intel": r"intel-gpu-resource-driver(?!\S*controller)",
    "device-plugin": r"nvidia-(gpu-)?device-plugin(?!\S*validator)",
    "exporter": r"dcgm-exporter",
    "dcgm": r"nvidia-dcgm",
}
_ANY = re.compile("|".join(f"(?P<r{number}>{pattern})" for number, pattern in enumerate(_NAMES.values())))
_QUIET = (None, "PodInitializing", "ContainerCreating", "Completed")


def role_of(obj: Obj) -> Role | None:
    """Of a pod or a DaemonSet. Its name goes first, since a Helm chart gives all of its pods the same labels."""
    labels = labels_of(obj)
    names = [name_of(obj), *(labels.get(key, "") for key in ("app.kubernetes.io/component", "app", "name", "k8s-app"))]
    for name in (each for each in names if "node-feature-discovery" not in names[0] and _ANY.search(each)):
        return next(role for role, pattern in _NAMES.items() if re.search(pattern, name))
    return None


@dataclass(frozen=True)
class Operand:
    role: Role
    namespace: str
    name: str
    uid: str
    daemon_set: str | None
    ready: bool
    step: str | None
    """The init container that has not finished."""
    failing: str | None
    """The container that crashes or cannot start. An unready pod with none is only waiting."""
    state: str
    image: str
    settings: Mapping[str, str]
    """An exporter's own environment variables and arguments."""
    said: str = ""
    """Its warning events and the end of its log, where it is not ready."""
    started: float = 0
    ready_since: float = 0
    container: str | None = None
    """The one whose log tells why it is not ready."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} is {self.state}"


def parse_operand(pod: Obj) -> Operand | None:
    owners = dig(pod, "metadata", "ownerReferences", default=[])
    daemon_set = next((each["name"] for each in owners if each["kind"] == "DaemonSet"), None)
    # Operands belong to DaemonSets. A tenant's pod may well have a name like theirs.
    if not (daemon_set or "nvidia-cuda-validator" in name_of(pod)) or not (role := role_of(pod)):
        return None
    inits = dig(pod, "status", "initContainerStatuses", default=[])
    step = next(
        (each for each in inits if dig(each, "state", "terminated", "exitCode") != 0 and not each["ready"]), None
    )
    statuses = [step] if step else dig(pod, "status", "containerStatuses", default=[])
    failing = next(
        (each for each in statuses if _words(each, "state") or (each["restartCount"] and not each["ready"])), None
    )
    words = [*_words(failing, "state"), *_words(failing, "lastState")] if failing else []
    where = f"waiting in {step['name']}" if step else dig(pod, "status", "phase", default="Pending") + " and not Ready"
    ready = condition(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in pod["metadata"]
    main = pod["spec"]["containers"][0]
    settings = {each["name"]: each.get("value", "") for each in main.get("env", []) if "DCGM_EXPORTER" in each["name"]}
    return Operand(
        role=role,
        namespace=pod["metadata"]["namespace"],
        name=name_of(pod),
        uid=pod["metadata"]["uid"],
        daemon_set=daemon_set,
        ready=ready,
        step=step["name"] if step else None,
        failing=failing["name"] if failing else None,
        state="Ready" if ready else f"failing in {failing['name']}: {': '.join(words)}" if failing else where,
        image=main["image"],
        settings={**settings, "arguments": " ".join(main.get("args", []))} if role == "exporter" else {},
        started=_time(dig(pod, "status", "startTime") or pod["metadata"].get("creationTimestamp")),
        ready_since=_time(condition(pod, "Ready").get("lastTransitionTime")) if ready else 0,
        container=(failing or step or next((each for each in statuses if not each["ready"]), main))["name"],
    )


def _time(text: str | None) -> float:
    return timestamp(text) if text else 0


def _words(status: Obj, key: str) -> list[str]:
    state: Obj = next(iter(status.get(key, {}).values()), {})
    return [] if state.get("reason") in _QUIET else [state["reason"], *filter(None, [state.get("message")])]


@dataclass(frozen=True)
class DaemonSet:
    role: Role
    namespace: str
    name: str
    spec: Obj
    """Where its pods go: `nodeSelector`, `affinity` and `tolerations`."""

    def lacks(self, labels: Mapping[str, str]) -> list[str]:
        """What keeps it off a node with these labels. Nothing, for a node that should have its pod."""
        return unmet_selectors(self.spec, labels)

    def tolerates(self, taints: tuple[Obj, ...]) -> bool:
        blocking = [each for each in taints if not each["key"].startswith("node.kubernetes.io/")]
        return not untolerated(blocking, self.spec.get("tolerations", []))


def parse_daemon_set(obj: Obj) -> DaemonSet | None:
    role, spec = role_of(obj), obj["spec"]["template"]["spec"]
    placement = {key: spec[key] for key in ("nodeSelector", "affinity", "tolerations") if key in spec}
    return DaemonSet(role, obj["metadata"]["namespace"], name_of(obj), placement) if role else None


def unmet_selectors(spec: Obj, labels: Mapping[str, str]) -> list[str]:
    """What a pod's spec asks of a node's labels, and these lack."""
    wanted = [f"{k}={v}" for k, v in spec.get("nodeSelector", {}).items() if labels.get(k) != v]
    required = dig(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", default={})
    terms = [each.get("matchExpressions", []) for each in required.get("nodeSelectorTerms", [])]
    unmet = [[each["key"] for each in term if not _holds(each, labels)] for term in terms]
    return wanted + min(unmet, key=len, default=[])


def _holds(expression: Obj, labels: Mapping[str, str]) -> bool:
    value, operator, values = labels.get(expression["key"]), expression["operator"], expression.get("values", [])
    if operator in ("Gt", "Lt"):
        return bool(value and value.isdigit() and (int(value) - int(values[0])) * (1 if operator == "Gt" else -1) > 0)
    present = value in values if operator in ("In", "NotIn") else value is not None
    return present == (operator in ("In", "Exists"))
