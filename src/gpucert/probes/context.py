"""What a probe works with: one node, and the means to run pods on it."""

import contextlib
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from gpucert import compat, scrub
from gpucert.common.text import excerpt, some
from gpucert.diagnosis import findings, rules
from gpucert.diagnosis.rules import explain
from gpucert.inventory.node import Fit, GpuNode, Resource
from gpucert.inventory.occupancy import occupancy
from gpucert.kube import watch
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import JOBS, PODS, Kind, Obj, dig, labels_of, merged, name_of, requested
from gpucert.model.outcomes import ClusterFault, CouldNotAsk, Finding, Problem, Unavailable, Untested, Withdrawn
from gpucert.parsers import transcript
from gpucert.probes import claims, manifest, pending
from gpucert.probes.admission import Admission
from gpucert.probes.budget import Budget
from gpucert.probes.cache import ClusterCache
from gpucert.probes.evidence import Evidence
from gpucert.probes.pod import Pod, Stage
from gpucert.probes.waiting_tenants import cannot_preempt
from gpucert.run import permissions
from gpucert.run.plan import Plan

T = TypeVar("T")

LOG_BYTES = 4 * 2**20
WATCHED_TICK = 1.0
"""A watch tells of each change to a pod, so hundreds of waiting threads need wake only to notice an interrupt."""
_NOT_IN_TIME = Finding("unknown", "What a probe waits for does not come", findings.DESCRIBE)


class ProbeContext:
    trail = compat.moved_to("evidence")

    def __init__(
        self,
        api: Api,
        plan: Plan,
        cache: ClusterCache,
        admission: Admission,
        budget: Budget,
        node: GpuNode,
        evidence: Evidence,
    ) -> None:
        self.api, self.plan, self.node, self.evidence = api, plan, node, evidence
        self.config, self.step = plan.config, evidence.step
        self.turn_to_pull = budget.turn_to_pull
        self._cache, self._view, self._admission = cache, cache.views[node.name], admission
        self._prefix = f"n{plan.numbers[node.name]}-{evidence.name.replace('_', '-')}{plan.attempt or ''}-"
        self._numbers = itertools.count(1)
        self._created: list[tuple[Kind, Obj]] = []
        self._deleted: set[str] = set()
        self._image_key = "vectoradd"
        self.vendor: str | None = None
        """Of the GPUs in the latest manifest."""

    # Creating

    def name(self) -> str:
        """What to pass to `Workspace.metadata` for a new object of this probe."""
        return f"{self._prefix}{next(self._numbers)}"

    def manifest(self, *layers: str | Obj, resource: Resource, slots: int = 1, role: str = "probe") -> Obj:
        """A pod for this node, from files of `manifests/probes/` and patches. `role` picks its priority class."""
        template = manifest.layered(layers)
        self._image_key, self.vendor = manifest.image_key(template, self.node), resource.vendor
        if resource.claimed and slots:
            template = merged(template, self.claim(resource, slots))
        return manifest.pod(self.plan.site, self.node, self.name(), template, resource, slots, role)

    def claim(self, resource: Resource, count: int, selector: str | None = None) -> Obj:
        """Create ResourceClaimTemplates, and return the patch with which a pod uses them."""
        if refusal := permissions.refusal(self.plan.workspace.lacking, "claims"):
            raise Untested(refusal)
        kind, sizes = claims.kind(self.plan.site, "resourceclaimtemplates"), Fit(claims.MOST_DEVICES).pods_for(count)
        bodies = [claims.template(self.plan.site, self.node, self.name(), resource, each, selector) for each in sizes]
        return claims.using(*(name_of(self.create(kind, each)) for each in bodies))

    def launch(self, pod: Obj) -> Pod:
        self._admission.vet(pod)
        created = self._view.pod(self.create(PODS, pod))
        created.image_key, created.vendor = self._image_key, self.vendor
        created.slots = sum(requested(pod, each.name) for each in self.node.every_resource)
        return created

    def launch_job(self, pod: Obj) -> Obj:
        self._admission.vet(pod)
        return self.create(JOBS, manifest.job(self.plan.site, pod))

    def create(self, kind: Kind, body: Obj) -> Obj:
        self.guard()
        self._created.append((kind, body))  # before the request, whose reply may be lost
        return self._admission.create(kind, body)

    def try_out(self, pod: Obj) -> Obj:
        """Put a pod through admission without creating it. Raises `Refused` with the server's words."""
        return self._admission.create(PODS, pod, dry_run=True, queue=False)

    # Waiting

    def wait(
        self, awaited: str, look: Callable[[], T | None], timeout: float, otherwise: Finding, tick: float = watch.TICK
    ) -> T:
        """Wait for something on this node. If the time runs out, the cluster is at fault."""

        def guarded() -> T | None:
            self.guard()
            return look()

        try:
            return watch.wait(awaited, guarded, timeout=timeout, news=self._view.news, state=self._state, tick=tick)
        except watch.TimedOut as error:
            if not all(each.current for each in self._cache.watches):
                raise CouldNotAsk(f"the API server was out of reach: {error}") from None
            raise explain(str(error), otherwise, self._image_key, "event", self.vendor) from None

    def give_time(self, awaited: str, look: Callable[[], T | None], timeout: float) -> T | None:
        """A wait that gives None if the time runs out, and so leaves it to the check to say what is wrong."""
        try:
            return self.wait(awaited, look, timeout, _NOT_IN_TIME)
        except ClusterFault as fault:
            if fault.finding != _NOT_IN_TIME:
                raise
            return None

    def until(self, pod: Pod, goal: Stage, run_seconds: float | None = None) -> None:
        """Follow a pod to a stage, with each stage's own time limit. A state that cannot recover ends this at once."""
        limits = self.config.timeouts
        silent_start = findings.NOT_PREPARED if "resourceClaims" in pod.obj["spec"] else findings.NOT_STARTED
        stages = {
            Stage.SCHEDULING: ("to be scheduled", limits.schedule, findings.NOT_SCHEDULED),
            Stage.STARTING: ("to start", limits.start, silent_start),
            Stage.PULLING: ("to have its image pulled", limits.pull, findings.NOT_PULLED),
        }
        explained: set[str | None] = {None}

        def moved_on() -> bool:
            self.require_sound(pod)
            if pod.unschedulable not in explained:
                explained.add(pod.unschedulable)
                self.excuse_pending(pod)
            return pod.stage != stage

        while (stage := pod.stage) < goal:
            verb, timeout, finding = stages.get(stage, ("to finish", run_seconds or limits.run, findings.HUNG))
            try:
                self.wait(f"pod {pod.name} {verb}", moved_on, timeout, finding, WATCHED_TICK)
            except ClusterFault as fault:
                if fault.finding == findings.NOT_SCHEDULED:
                    self.excuse_pending(pod, finally_=True)
                    if pending.lacking(pod):
                        raise ClusterFault(str(fault), findings.PHANTOM) from None
                elif fault.finding == findings.HUNG and (command := transcript.unfinished(self.log(pod))):
                    raise ClusterFault(f"'{command}' never returned: {fault}", findings.HUNG) from None
                raise
        self.require_sound(pod)
        if (goal == Stage.READY and pod.ended) or pod.ended.get("exitCode"):
            ending = f"the probe ended with exit {pod.ended.get('exitCode')}: {rules.decisive(self.log(pod), 'probe')}"
            raise explain(ending, findings.CRASHED, pod.image_key, "probe", pod.vendor)

    def pod_of(self, job: Obj) -> Pod:
        def made() -> Pod | None:
            pod = next((each for each in self.pods if labels_of(each.obj).get("job-name") == name_of(job)), None)
            events = list(self._view.events[name_of(job)].values())
            said = [scrub.refusal(each["message"]) for each in events if each.get("reason") == "FailedCreate"]
            if not pod and said:
                refused = Untested(f"the cluster refused the Job's pod: {excerpt(said[-1], 600)}")
                raise rules.dead_webhook(said[-1]) or refused
            if pod:  # with what webhooks added
                scrub.learn(pod.obj["spec"])
            return pod

        finding = Finding("scheduler", "A Job gets no pod", "Read the log of kube-controller-manager")
        try:
            return self.wait(f"Job {name_of(job)} to get its pod", made, self.config.timeouts.schedule, finding)
        except ClusterFault:
            if dig(self.api.find(JOBS.path(self.plan.workspace.namespace, name_of(job))), "spec", "suspend"):
                said = [each.get("message", "") for each in list(self._view.events[name_of(job)].values())]
                raise Untested(f"Job {name_of(job)} stayed suspended: {'; '.join(said)}") from None
            raise

    def guard(self) -> None:
        """Raise if there is no point in going on with this node."""
        self.plan.stop.raise_if_requested()
        for each in self._cache.watches:
            each.raise_if_lost()
        if (node := self._view.node) is None or node.leaving:
            raise Withdrawn("the node was removed during the run")
        if not node.ready:
            raise self.plan.reach.withdrawn(node) or ClusterFault(node.condition, findings.NODE_DOWN)
        if not self._view.gave_way_to and cannot_preempt(self.node) and any(not each.deleted for each in self.pods):
            self._view.gave_way_to = self._cache.waiting.take(self.node)
        if self._view.gave_way_to:
            raise Unavailable(f"the probes gave way to {self._view.gave_way_to}, which cannot preempt them")

    def require_sound(self, pod: Pod) -> None:
        if problem := pod.trouble():
            raise problem
        if pod.node not in (None, self.node.name):
            raise ClusterFault(f"a pod meant for {self.node.name} was bound to {pod.node}", findings.MISPLACED)

    def excuse_pending(self, pod: Pod, *, finally_: bool = False) -> None:
        """Raise if a pod is unscheduled for a reason that is not the scheduler's fault."""
        if excuse := pending.excuse(pod, self.node, self.plan.cluster.denied, finally_=finally_):
            raise excuse
        self.require_undisturbed(freed_too=False)

    def require_undisturbed(self, *, freed_too: bool = True) -> None:
        """Raise if the number of free slots is no longer what the probe counted on."""
        now = self.look_again()
        for before, after in zip(self.node.every_resource, now.every_resource, strict=True):
            if after.allocatable < before.allocatable:
                finding = findings.UNHEALTHY if after.allocatable else findings.NOT_ADVERTISED
                raise ClusterFault(f"{after.name} fell from {before.allocatable} to {after.allocatable}", finding)
            if now.free(after) < self.node.free(before) or (freed_too and now.free(after) > self.node.free(before)):
                raise Unavailable(f"tenants came or went during the check; GPUs are held by: {some(now.holders)}")
        if problem := self.plan.reach.obstacle(now, now.every_resource):
            raise problem

    @property
    def live(self) -> GpuNode:
        """What the Node object says now."""
        return self._view.node or self.node

    def look_again(self) -> GpuNode:
        """The node as it is now, with its tenants."""
        self.guard()
        live = self.live
        node = replace(
            self.node.with_amounts_of(live),
            cordoned=live.cordoned,
            taints=live.taints,
            disk_pressure=live.disk_pressure,
        )
        run_id, dra_version, cache = self.plan.workspace.run_id, self.plan.cluster.dra_version, self._cache
        return occupancy(self.api, node, run_id, dra_version, cache.pods_version, cache.claims).applied_to(node)

    def _state(self) -> str:
        return excerpt("; ".join(dict.fromkeys(str(pod) for pod in self.pods if not pod.gone)) or "no pod", 800)

    # Reading

    @property
    def pods(self) -> list[Pod]:
        prefix = self.plan.workspace.name(self._prefix)
        return [pod for name, pod in list(self._view.pods.items()) if name.startswith(prefix)]

    def log(self, pod: Pod) -> str:
        path = PODS.path(self.plan.workspace.namespace, pod.name) + "/log"
        pod.log = self.api.text(path, container="probe", limitBytes=LOG_BYTES)
        return pod.log

    def commands(self, pod: Pod) -> dict[str, transcript.Command]:
        """What the pod's script ran, by name."""

        def whole() -> str | None:
            log = self.log(pod)
            return log if pod.ended or len(log) >= LOG_BYTES // 4 or "##gpucert done" in log else None

        # The runtime may not yet have written the last lines of a pod that has only just turned Ready.
        log = self.wait(f"the output of pod {pod.name}", whole, 10, findings.HUNG) if not pod.ended else self.log(pod)
        if len(log.encode()) >= LOG_BYTES:
            raise CouldNotAsk(f"the probe's output was cut at the limit of {LOG_BYTES // 2**20} MiB")
        return transcript.parse(log)

    # Ending

    def delete(self, kind: Kind, obj: Obj) -> None:
        if (name := name_of(obj)) not in self._deleted:
            self.api.delete(kind.path(self.plan.workspace.namespace, name))
            self._deleted.add(name)
            for pod in self.pods:
                pod.deleted |= name in (pod.name, labels_of(pod.obj).get("job-name"))

    def release(self, pods: Iterable[Pod]) -> None:
        """Delete pods gracefully, and wait until their GPUs are free."""
        leaving = list(pods)
        for pod in leaving:
            if not pod.gone:
                self.delete(PODS, pod.obj)
        self._await_gone(lambda: leaving)

    def close(self, problem: Problem | None) -> None:
        """Collect the evidence, and then remove what the probe made."""
        quick = self.api.with_patience(0)
        self.evidence.measurements = list(map(scrub.document, self.evidence.measurements))  # as a baseline holds them
        for _, body in self._created:
            self.evidence.attach(f"{name_of(body)}.yaml", body)
        for pod in self.pods:
            if problem and pod.log is None and pod.stage >= Stage.RUNNING and not pod.gone:
                with contextlib.suppress(ApiError):
                    path = PODS.path(self.plan.workspace.namespace, pod.name) + "/log"
                    pod.log = quick.text(path, container="probe", limitBytes=LOG_BYTES)
            if pod.log is not None:
                self.evidence.attach(f"{pod.name}.log", pod.log)
            self.evidence.attach(f"{pod.name} events", list(pod.events.values()))
            if problem:
                self.evidence.attach(f"{pod.name} status", pod.obj.get("status", {}))
        for kind, body in reversed(self._created):
            self.delete(kind, body)
        if self.pods:
            self._await_gone(lambda: self.pods)
        for pod in self.pods:
            del self._view.pods[pod.name], self._view.events[pod.name]

    def _await_gone(self, pods: Callable[[], list[Pod]]) -> None:
        timeout = self.config.timeouts.delete
        self.wait("deleted pods to go", lambda: all(pod.gone for pod in pods()), timeout, findings.STUCK)
