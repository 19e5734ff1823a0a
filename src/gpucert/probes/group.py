"""What a fleet probe works with: several nodes, whose pods stand and fall together."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from gpucert.kube.objects import Obj
from gpucert.model.outcomes import ClusterFault
from gpucert.probes.context import ProbeContext
from gpucert.probes.pod import Pod, Stage


class Group:
    """A fleet probe's first argument. Trouble on any member ends a wait on all of them."""

    def __init__(self, members: Sequence[ProbeContext]) -> None:
        self.members = list(members)
        """In the order in which the group was named."""
        self._pods: dict[ProbeContext, Pod] = {}
        for each in members:
            each.meanwhile = functools.partial(self._look_at_others, each)

    def start(self, manifests: Sequence[Obj]) -> list[Pod]:
        """Create a pod on each member, all before any is awaited, and return them once all run."""
        pairs = list(zip(self.members, manifests, strict=True))
        for member, manifest in pairs:
            member.vet(manifest)
        self._pods = {}
        for member, manifest in pairs:
            with _blaming(member):
                self._pods[member] = member.launch(manifest)
        self.until(Stage.STARTING)  # so that no GPU is held, during a long pull, for a partner that finds no room
        self.until(Stage.RUNNING)
        return list(self._pods.values())

    def join(self, member: ProbeContext, manifest: Obj) -> Pod:
        """In place of `start`, where a pod needs an earlier one's address: create one, and return it once it runs."""
        with _blaming(member):
            self._pods[member] = member.launch(manifest)
        self.until(Stage.RUNNING, only=member)
        return self._pods[member]

    def until(self, goal: Stage, run_seconds: float | None = None, *, only: ProbeContext | None = None) -> None:
        """Follow all of those pods to a stage, or `only` one member's."""
        for member, pod in self._pods.items():
            if only in (None, member):
                with _blaming(member):
                    member.until(pod, goal, run_seconds)

    def disband(self) -> None:
        """The engine calls it: from now on each member looks after itself."""
        for each in self.members:
            each.meanwhile = lambda: None

    def _look_at_others(self, waiting: ProbeContext) -> None:
        for member, pod in self._pods.items():
            if member is not waiting and not pod.deleted:
                with _blaming(member):
                    member.guard()
                    member.until(pod, pod.stage if pod.ended else Stage.SCHEDULING)  # reached already: it only judges


@contextlib.contextmanager
def _blaming(member: ProbeContext) -> Iterator[None]:
    try:
        yield
    except ClusterFault as fault:
        fault.nodes = fault.nodes or (member.node.name,)
        raise
