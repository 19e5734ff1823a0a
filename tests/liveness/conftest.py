import pytest

from support.clock import Clock

from .memory import MemoryApi


@pytest.fixture
def clock():
    return Clock(1_800_000_000)


@pytest.fixture
def api(clock):
    return MemoryApi(clock)
