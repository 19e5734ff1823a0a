"""The rate limit, on a clock that only sleeping moves."""

import pytest

from gpucert.kube.throttle import Throttle
from gpucert.model.outcomes import Untested
from support.clock import Clock


@pytest.fixture
def clock():
    return Clock()


def times(throttle, clock, number):
    return [throttle.wait_for_turn() or clock.now for _ in range(number)]


def test_a_burst_goes_at_once_and_the_rest_at_the_rate(clock):
    assert times(Throttle(4, clock=clock, sleep=clock.sleep), clock, 8) == [0, 0, 0, 0, 0, 0.25, 0.5, 0.75]


def test_a_long_pause_earns_one_burst_only(clock):
    throttle = Throttle(4, clock=clock, sleep=clock.sleep)
    clock.now = 3600
    assert times(throttle, clock, 13)[-1] == 3602


def test_urgent_requests_never_wait_and_the_others_make_up_for_them(clock):
    throttle = Throttle(4, clock=clock, sleep=clock.sleep)
    for _ in range(40):
        throttle.go_ahead()
    assert clock.now == 0
    assert times(throttle, clock, 1) == [9]


def test_a_request_that_waits_is_dropped_when_the_run_stops(clock):
    def give_up():
        if clock.now >= 1:
            raise Untested("stopped")

    throttle = Throttle(0.01, give_up, clock, clock.sleep)
    throttle.wait_for_turn()
    with pytest.raises(Untested):
        throttle.wait_for_turn()
    assert clock.now == 1
