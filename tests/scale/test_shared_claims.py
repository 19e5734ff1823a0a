"""One list of the cluster's claims serves the nodes that ask at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from gpucert.inventory.claims import Claims
from gpucert.kube.client import ApiError
from support.cluster import eventually

NODES = 20


def claim(*devices):
    results = [{"driver": "d", "pool": "p", "device": each} for each in devices]
    return {"status": {"allocation": {"devices": {"results": results}}}}


def devices(*names):
    return [SimpleNamespace(id=f"d/p/{each}") for each in names]


class Queue:
    """A lock that counts those who have come to it."""

    def __init__(self):
        self.lock, self.came = threading.Lock(), []

    def __enter__(self):
        self.came.append(None)
        self.lock.acquire()

    def __exit__(self, *_):
        self.lock.release()


def asked_during_a_list(later):
    """What the first node and the others got, and the number of lists. `later` answers all but the first list."""
    lists, queue = [], Queue()

    def items(_):
        lists.append(None)
        return later() if len(lists) > 1 else eventually(lambda: len(queue.came) > NODES) and []

    claims = Claims(SimpleNamespace(items=items), "resource.k8s.io/v1")
    claims._lock = queue
    with ThreadPoolExecutor(1 + NODES) as pool:
        first = pool.submit(claims.holding, devices("a"))
        eventually(lambda: lists)
        others = [pool.submit(claims.holding, devices("a", "b")) for _ in range(NODES)]
    return first, others, len(lists)


def test_those_who_ask_during_a_list_share_the_next():
    first, others, lists = asked_during_a_list(lambda: [claim("a", "b"), claim("c")])
    assert (first.result(), lists) == ([], 2)
    assert [each.result() for each in others] == [[claim("a", "b")]] * NODES


def test_they_share_its_error_too():
    def away():
        raise ApiError(0, "cannot reach it")

    _, others, lists = asked_during_a_list(away)
    assert lists == 2
    for each in others:
        with pytest.raises(ApiError, match="cannot reach it"):
            each.result()
