"""What a test says through `allure.step`, `allure.attach` and `allure.dynamic`, added to its result."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import allure_commons
from allure_commons import model2

from gpucert.report.allure import Writer


def now() -> int:
    return int(time.time() * 1000)


class AllureCalls:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.test: model2.TestResult | None = None
        """With none, calls are dropped."""
        self._steps: dict[int, list[model2.TestStepResult]] = defaultdict(list)
        """Those that are open, by thread."""

    @property
    def _innermost(self) -> Any:
        steps = self._steps[threading.get_ident()]
        return steps[-1] if steps else self._result

    @property
    def _result(self) -> model2.TestResult:
        return self.test or model2.TestResult()

    @allure_commons.hookimpl
    def start_step(self, title: str, params: Mapping[str, str]) -> None:
        step = model2.TestStepResult(title, start=now(), parameters=[model2.Parameter(*e) for e in params.items()])
        self._innermost.steps.append(step)
        self._steps[threading.get_ident()].append(step)

    @allure_commons.hookimpl
    def stop_step(self, exc_val: BaseException | None) -> None:
        step = self._steps[threading.get_ident()].pop()
        step.stop, step.status = now(), "passed"
        if exc_val:
            step.status = "failed" if isinstance(exc_val, AssertionError) else "broken"
            step.statusDetails = model2.StatusDetails(message=str(exc_val))

    @allure_commons.hookimpl
    def attach_data(self, body: str | bytes, name: str | None, attachment_type: Any, extension: str | None) -> None:
        if self.test:
            self._innermost.attachments.append(self._stored(body, name, attachment_type, extension))

    @allure_commons.hookimpl
    def attach_file(self, source: str | Path, name: str | None, attachment_type: Any, extension: str | None) -> None:
        self.attach_data(Path(source).read_bytes(), name, attachment_type, extension)

    @allure_commons.hookimpl
    def global_attach_data(
        self, body: str | bytes, name: str | None, attachment_type: Any, extension: str | None
    ) -> None:
        own = self._stored(body, name, attachment_type, extension)
        attachment = model2.GlobalAttachment(name=own.name, source=own.source, type=own.type, timestamp=now())
        self._writer.write_item(model2.Globals(attachments=[attachment], errors=[]))

    @allure_commons.hookimpl
    def global_attach_file(
        self, source: str | Path, name: str | None, attachment_type: Any, extension: str | None
    ) -> None:
        self.global_attach_data(Path(source).read_bytes(), name, attachment_type, extension)

    @allure_commons.hookimpl
    def global_error(self, message: str, trace: str | None) -> None:
        error = model2.GlobalError(message=message, trace=trace, timestamp=now())
        self._writer.write_item(model2.Globals(attachments=[], errors=[error]))

    @allure_commons.hookimpl
    def add_label(self, label_type: str, labels: Iterable[str]) -> None:
        self._result.labels += [model2.Label(label_type, each) for each in labels]

    @allure_commons.hookimpl
    def add_link(self, url: str, link_type: str, name: str | None) -> None:
        self._result.links.append(model2.Link(link_type, url, name or url))

    @allure_commons.hookimpl
    def add_parameter(self, name: str, value: object, excluded: bool | None, mode: Any) -> None:
        self._result.parameters.append(model2.Parameter(name, repr(value), excluded, mode and mode.value))

    @allure_commons.hookimpl
    def add_description_html(self, test_description_html: str) -> None:
        self._result.descriptionHtml = test_description_html

    def _stored(self, body: str | bytes, name: str | None, kind: Any, extension: str | None) -> model2.Attachment:
        """`kind` is one of `allure.attachment_type`, or a media type."""
        source = self._writer.write_attachment(body, getattr(kind, "extension", extension or "attach"))
        return model2.Attachment(name, source, getattr(kind, "mime_type", kind))
