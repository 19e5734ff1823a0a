"""Judging each node as soon as its probes have ended, where pytest would keep to the order of the items."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import pytest

from gpucert.plugin.collection import node_of
from gpucert.plugin.observer import Observer

TICK = 0.05


def run_items(session: pytest.Session, items: Sequence[pytest.Item]) -> None:
    for item, following in zip_longest(items, items[1:]):
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)


def run(session: pytest.Session, observer: Observer) -> None:
    by_node = defaultdict(list)
    for item in session.items:
        by_node[node_of(item)].append(item)
    of_the_cluster = by_node.pop(None, [])
    while by_node:
        ended = [node for node in by_node if node and observer.has_ended(session, node)]
        for node in ended:
            run_items(session, by_node.pop(node))
        time.sleep(0 if ended else TICK)
    run_items(session, of_the_cluster)
