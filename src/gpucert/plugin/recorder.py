"""One Allure result for each item.

allure-pytest's listener still serves `allure.step`, `allure.attach` and the rest. Its pytest hooks stay out: they
follow every fixture, which costs more than a check does, and some take time in proportion to the items before.
"""

import functools
import uuid
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import allure_commons
import pytest
from allure_commons import model2
from allure_commons.utils import md5, now
from allure_pytest import utils
from allure_pytest.listener import AllureListener

from gpucert.plugin.collection import node_of
from gpucert.report import allure


class Recorder:
    def __init__(self, config: pytest.Config, run_folder: Path) -> None:
        self.writer = allure.Writer(run_folder)
        self._of_function: dict[str, dict[str, Any]] = {}
        self._histories: Counter[str | None] = Counter()
        helpers = [self.writer]
        listener: AllureListener = config.pluginmanager.get_plugin("allure_listener")
        if listener is None:  # with --alluredir it is there already, hooks and all
            helpers.append(listener := AllureListener(config))
            config.pluginmanager.register(self)
        self._reporter = listener.allure_logger
        for each in helpers:
            allure_commons.plugin_manager.register(each)
            config.add_cleanup(functools.partial(allure_commons.plugin_manager.unregister, each))

    @property
    def current(self) -> model2.TestResult | None:
        found: model2.TestResult | None = self._reporter.get_test(None)
        return found

    def set_apart(self, test: model2.TestResult) -> None:
        """Allure takes results with one history for retries, and would show only the last case of a check."""
        self._histories[test.historyId] += 1
        if (number := self._histories[test.historyId]) > 1:
            test.historyId = md5(f"{test.historyId} {number}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        test = model2.TestResult(item.name, start=now(), uuid=str(uuid.uuid4()), historyId=md5(item.nodeid))
        for key, value in self._declared(item).items():
            setattr(test, key, list(value) if isinstance(value, list) else value)
        if node := node_of(item):
            test.parameters.append(model2.Parameter("node", repr(node)))
        self._reporter.schedule_test(test.uuid, test)
        try:
            return (yield)
        finally:
            test.stop = now()
            self._reporter.close_test(test.uuid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """The status of a test that is no check. A check's is set from its result."""
        if (test := self.current) and test.status in (None, "passed"):
            test.status = report.outcome
            if report.failed:
                test.statusDetails = model2.StatusDetails(trace=report.longreprtext)

    def _declared(self, item: pytest.Item) -> dict[str, Any]:
        """What the items of one function have in common."""
        if (function := item.nodeid.partition("[")[0]) not in self._of_function:
            labels = [*utils.allure_labels(item), ("package", utils.allure_package(item)), ("framework", "pytest")]
            self._of_function[function] = {
                "fullName": utils.allure_full_name(item),
                "testCaseId": md5(utils.allure_full_name(item)),
                "titlePath": list(utils.allure_title_path(item)),
                "description": utils.allure_description(item),
                "labels": [model2.Label(*each) for each in labels],
                "links": [model2.Link(*each) for each in utils.allure_links(item)],
            }
        return self._of_function[function]
