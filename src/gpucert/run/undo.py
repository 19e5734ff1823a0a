"""Changing a node's label so that it is changed back even if the run is killed.

The old value goes into the run's Lease first. Whoever removes the Lease restores what it lists.
"""

import contextlib
import json
from collections.abc import Iterator

from gpucert.inventory import registry
from gpucert.kube import labels
from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import LEASES, NODES, annotations_of
from gpucert.run.workspace import Workspace


@contextlib.contextmanager
def relabelled(api: Api, space: Workspace, node: str, key: str, value: str, *, before: str | None) -> Iterator[None]:
    api = api.urgently()  # an interrupt drops the requests that wait for the rate limit
    lease = LEASES.path(space.namespace, space.name("run"))
    record = json.dumps({"node": node, "labels": {key: before}})
    api.patch(lease, {"metadata": {"annotations": {labels.UNDO: record}}})
    try:
        api.patch(NODES.path(name=node), {"metadata": {"labels": {key: value}}})
        yield
    finally:
        _restore(api, record)
        api.patch(lease, {"metadata": {"annotations": {labels.UNDO: None}}})


def restore_all(api: Api, namespace: str, selector: str) -> None:
    for lease in api.items(LEASES.path(namespace), labelSelector=selector):
        if record := annotations_of(lease).get(labels.UNDO):
            _restore(api, record)


def _restore(api: Api, record: str) -> None:
    change = json.loads(record)
    # Whoever may write a Lease could forge a record, so only the labels that drills change are restored.
    drilled = {key for vendor in registry.known() for key in vendor.drilled_labels}
    old = {key: value for key, value in change["labels"].items() if key in drilled}
    try:
        api.patch(NODES.path(name=change["node"]), {"metadata": {"labels": old}})
    except ApiError as error:
        if error.status != 404:
            raise
