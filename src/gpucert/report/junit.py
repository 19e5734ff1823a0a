"""`junit.xml`. It is made from the result, since pytest's own would call a fault that a fixture meets an error."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gpucert.common.text import printable
from gpucert.model.results import CheckResult, RunResult
from gpucert.report import layers, overview
from gpucert.report.verdict import SIMULATED

_TAGS = {
    "failed": "failure",
    "error": "error",
    "blocked": "skipped",
    "untested": "skipped",
    "not_applicable": "skipped",
}


def render(result: RunResult) -> str:
    suites = defaultdict(list)
    for check in result.checks:
        suites[check.suite].append(check)
    title = "gpucert (simulated GPUs)" if result.simulated else "gpucert"
    root = Element("testsuites", _totals(result.checks), name=title, time=f"{result.seconds:.3f}")
    for name, checks in suites.items():
        suite = SubElement(root, "testsuite", _totals(checks), name=name, timestamp=result.started.isoformat())
        properties = SubElement(suite, "properties")
        facts = [("run", result.run_id), ("verdict", result.verdict), ("simulated", str(result.simulated).lower())]
        for key, value in facts + [("note", note) for note in overview.notes(result) if note != SIMULATED]:
            SubElement(properties, "property", name=key, value=printable(value))
        for check in checks:
            _case(suite, name, check)
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=False) + "\n"


def _case(suite: Element, suite_name: str, check: CheckResult) -> None:
    name = check.id + (f"[{check.node}]" if check.node else "")
    case = SubElement(suite, "testcase", classname=suite_name, name=printable(name), time=f"{check.seconds:.3f}")
    if tag := _tag(check):
        outcome = check.outcome + (", waived" if check.waived else ", passed recently" if check.recent else "")
        detail = SubElement(case, tag, type=check.outcome, message=printable(f"{outcome}: {check.message}"))
        more = [layers.ADVICE[check.layer]] if check.layer else []
        detail.text = printable("\n".join([check.requirement, check.message, *more]))
    if check.warnings:
        SubElement(case, "system-out").text = printable("\n".join(f"warning: {each}" for each in check.warnings))


def _tag(check: CheckResult) -> str | None:
    """JUnit knows no waivers, and a CI system fails a build for any failure."""
    return "skipped" if check.waived else _TAGS.get(check.outcome)


def _totals(checks: list[CheckResult]) -> dict[str, str]:
    tags = [_tag(each) for each in checks]
    counts = {"failures": tags.count("failure"), "errors": tags.count("error"), "skipped": tags.count("skipped")}
    return {key: str(value) for key, value in {"tests": len(checks), **counts}.items()}
