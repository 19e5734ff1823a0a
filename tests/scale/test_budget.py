"""Whose turn it is when a limit lets only some nodes be probed at once."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from gpucert.config import Limits
from gpucert.probes.budget import Budget, Demand
from gpucert.run.stop import Stop


@pytest.fixture
def line():
    """Gives a budget with two ranks in line, and a way to have a rank take its turn in a thread."""
    stop, turns = Stop(), []

    def take(budget, rank):
        with budget.reserve(Demand(pods=1), rank):
            turns.append(rank)

    with ThreadPoolExecutor(2) as pool:

        def lined_up(**limits):
            budget = Budget(Limits(**limits), stop, 1)
            budget.line_up([0, 1])
            return budget, lambda rank: pool.submit(take, budget, rank), turns

        yield lined_up
        stop.interrupt()


@pytest.mark.parametrize("first_needs_a_turn", [True, False])
def test_a_node_that_starts_late_keeps_its_place(line, first_needs_a_turn):
    budget, start, turns = line(pods=1)
    second = start(1)
    wait([second], timeout=0.1)
    if first_needs_a_turn:
        start(0)
    else:
        budget.leave(0)
    second.result(timeout=60)
    assert turns == ([0, 1] if first_needs_a_turn else [1])


def test_with_no_limit_nobody_waits_for_a_late_node(line):
    _, start, turns = line()
    start(1).result(timeout=60)
    assert turns == [1]
