"""Finding the runs that have objects in a cluster, and telling the dead from the live."""

from dataclasses import dataclass

from gpucert.kube import labels
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import LEASES, NAMESPACES, PODS, PRIORITY_CLASSES, Obj, dig, labels_of, name_of, timestamp
from gpucert.kube.watch import wait_in
from gpucert.run.lease import LEASE_SECONDS, RENEW_SECONDS, seconds_left

SILENCE_SECONDS = 3 * RENEW_SECONDS
"""The least time that a run is watched for. After an outage every Lease looks expired until its next renewal."""


@dataclass
class Remains:
    run_id: str
    namespace: str | None = None
    own_namespace: bool = False
    lease: Obj | None = None
    newest: float = 0
    """When its latest object was created."""


def find(api: Api) -> list[Remains]:
    """A run makes its Lease first in a given namespace and deletes it last, so these kinds lead to all the rest."""
    runs: dict[str, Remains] = {}
    for kind in (LEASES, PODS, PRIORITY_CLASSES, NAMESPACES):
        try:
            found = list(api.items(kind.path(), labelSelector=labels.RUN))
        except ApiError as error:
            if error.denied and kind == NAMESPACES:  # whoever is confined to one namespace has created none
                continue
            raise
        for obj in found:
            run_id = labels_of(obj)[labels.RUN]
            run = runs.setdefault(run_id, Remains(run_id))
            run.newest = max(run.newest, timestamp(obj["metadata"]["creationTimestamp"]))
            run.namespace = run.namespace or obj["metadata"].get("namespace")
            if kind == LEASES:
                run.lease = obj
            elif kind == NAMESPACES and name_of(obj) == f"gpucert-{run_id}":
                run.namespace, run.own_namespace = name_of(obj), True
    return list(runs.values())


def is_dead(api: Api, run: Remains) -> bool:
    """Watch the run's Lease until it is renewed or has expired."""
    if not run.namespace:
        return True
    since = api.now()

    def decided(leases: dict[str, Obj]) -> str | None:
        lease = next(iter(leases.values()), None)
        if lease and dig(lease, "spec", "renewTime") != dig(run.lease, "spec", "renewTime"):
            return "live"
        left = seconds_left(lease, api.now()) if lease else run.newest + SILENCE_SECONDS - api.now()
        return "dead" if left <= 0 and api.now() > since + SILENCE_SECONDS else None

    path, selector = LEASES.path(run.namespace), f"{labels.RUN}={run.run_id}"
    awaited = f"the Lease of run {run.run_id} to be renewed or to expire"
    return wait_in(api, path, awaited, decided, timeout=LEASE_SECONDS + 20, labelSelector=selector) == "dead"
