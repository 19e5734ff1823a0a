"""Waiting for a node that `--node` names and that has not registered yet."""

import time
from collections.abc import Callable

from gpucert.inventory.discovery import Cluster, NoSuchNode

LOOK_SECONDS = 1


def registered(discover: Callable[[], Cluster], patience: float, say: Callable[[str], None]) -> Cluster:
    deadline, said = time.monotonic() + patience, False
    while True:
        started = time.monotonic()
        try:
            return discover()
        except NoSuchNode as error:
            if time.monotonic() >= deadline:
                raise NoSuchNode(f"after {patience:g} s, {error}") if said else error from None
            if not said:
                say(f"Waiting up to {patience:g} s: {error}")
            said = True
        time.sleep(max(0, min(deadline - time.monotonic(), max(LOOK_SECONDS, 10 * (time.monotonic() - started)))))
