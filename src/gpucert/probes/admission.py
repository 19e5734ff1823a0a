"""Getting objects past a cluster's admission, without ever letting in a pod that could preempt a tenant."""

import re
import threading

import tenacity

from gpucert.common.text import excerpt
from gpucert.diagnosis import rules
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import PODS, Kind, Obj, merged
from gpucert.model.outcomes import ClusterFault, Untested
from gpucert.run.stop import Stop
from gpucert.run.workspace import PRIORITIES, Workspace

CREATING_AT_ONCE = 16
"""More would only open connections, and crowd out the news of the pods that are there already."""
QUEUE_SECONDS = 10
"""After this a request goes out of turn, so that in an outage the nodes give up together and not batch by batch."""

_NOT_YET = re.compile(r"error looking up service account|no PriorityClass with name|status unknown for quota")
"""Controllers and caches need a moment to notice what a run has just created."""

_QUOTA_IN_USE = re.compile(r"exceeded quota: .* used: (.*), limited:")


class Refused(Untested):
    def __init__(self, error: ApiError) -> None:
        super().__init__(f"the cluster refused the probe: {excerpt(str(error), 600)}")
        self.words = str(error)


class Admission:
    def __init__(self, api: Api, workspace: Workspace, stop: Stop, patience: float) -> None:
        """`patience` is how long a refusal that may pass is put up with."""
        self._api, self._workspace, self._stop, self._patience = api, workspace, stop, patience
        self._vetted: set[tuple[object, ...]] = set()
        self._blocked: dict[Kind, ClusterFault] = {}
        """By a webhook that stayed away for all of `timeouts.api`. No other node need wait that long again."""
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(CREATING_AT_ONCE)

    def create(self, kind: Kind, body: Obj, *, dry_run: bool = False, queue: bool = True) -> Obj:
        """With `queue`, wait for a quota that others are using: they may be this run's own probes."""

        def may_pass(error: BaseException) -> bool:
            used = _QUOTA_IN_USE.search(str(error))
            waiting_helps = queue and used and re.search(r"=0*[1-9]", used[1])
            return isinstance(error, ApiError) and bool(waiting_helps or _NOT_YET.search(str(error)))

        if fault := self._blocked.get(kind):
            raise ClusterFault(str(fault), fault.finding)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            wait=tenacity.wait_exponential(0.1, max=2),
            stop=tenacity.stop_before_delay(self._patience),
            reraise=True,
        )
        try:
            return retrying(self._create_in_turn, kind, body, dry_run)
        except ApiError as error:
            if fault := rules.dead_webhook(str(error)):
                self._blocked[kind] = fault
                raise fault from None
            if error.status in (400, 403, 422) or "admission webhook" in str(error):
                raise Refused(error) from None
            raise

    def _create_in_turn(self, kind: Kind, body: Obj, dry_run: bool) -> Obj:
        in_turn = self._turns.acquire(timeout=QUEUE_SECONDS)
        try:
            self._stop.raise_if_requested()
            return self._api.create(kind.path(self._workspace.namespace), body, dry_run=dry_run)
        finally:
            if in_turn:
                self._turns.release()

    def vet(self, pod: Obj) -> None:
        """Try each sort of pod without creating it, to see whether a webhook raises its priority."""
        container = pod["spec"]["containers"][0]
        sort = (pod["spec"]["priorityClassName"], container["image"], *container["resources"]["limits"])
        with self._lock:
            if sort in self._vetted:
                return
            trial = merged(pod, {"metadata": {"name": self._workspace.name("trial")}})
            spec = self.create(PODS, trial, dry_run=True)["spec"]
            role = next(k for k, name in self._workspace.priority_classes.items() if name == sort[0])
            wanted = PRIORITIES[role]
            if (spec.get("priority"), spec.get("preemptionPolicy")) != (wanted["value"], wanted["preemptionPolicy"]):
                raise Untested(
                    f"the cluster's admission gives probes the priority {spec.get('priority')} and the policy "
                    f"{spec.get('preemptionPolicy')}, with which they might evict a tenant"
                )
            self._vetted.add(sort)
