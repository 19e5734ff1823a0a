"""xdist's workers: what the controller hands to each, and how a record comes back."""

import itertools
import pickle
import signal
from collections.abc import Generator
from typing import Any

import pytest

from gpucert.plugin.check_runner import CheckRunner
from gpucert.plugin.collection import Collection
from gpucert.plugin.guard import Guard
from gpucert.plugin.inputs import RunInputs
from gpucert.plugin.observer import Observer
from gpucert.plugin.record import Record
from gpucert.run.plan import Plan

_HANDED = _RECORD = "gpucert"
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Workers:
    """In the controller."""

    def __init__(self, plan: Plan, inputs: RunInputs) -> None:
        self._plan, self._inputs, self._shards = plan, inputs, itertools.count()
        self._address = plan.channel.serve(plan.stop, plan.workers)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        """The workers start here, and inherit the mask. Ctrl-C reaches them too, and must wait for their handlers."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            return (yield)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_HANDED] = pickle.dumps((self._plan, self._inputs, next(self._shards), self._address))


def become_one(config: pytest.Config) -> bool:
    """Set this process up as a worker, if it is one."""
    if not (handed := getattr(config, "workerinput", None)):
        return False
    plan, inputs, shard, address = pickle.loads(handed[_HANDED])
    for number in _SIGNALS:
        signal.signal(number, lambda *_: plan.stop.interrupt())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    plan.channel.join(plan.stop, address)
    collection, observer = Collection(plan, inputs, worker=True, shard=shard), Observer(plan)
    runner = CheckRunner(observer, _put_on)
    for plugin in (collection, observer, runner, Guard(config, plan.stop)):
        config.pluginmanager.register(plugin)
    return True


def _put_on(report: pytest.TestReport, record: Record) -> None:
    setattr(report, _RECORD, record.model_dump_json())


def record_of(report: pytest.TestReport) -> Record | None:
    """It is taken off, since pytest keeps every report to the end."""
    text = vars(report).pop(_RECORD, None)
    return Record.model_validate_json(text) if text else None
