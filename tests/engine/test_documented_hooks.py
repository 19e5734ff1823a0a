"""The engine imports nothing that its libraries keep to themselves."""

import ast

from support import ROOT

INTERNAL = ("_pytest", "execnet", "xdist", "allure_pytest")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', None) or ''}.{each.name}".strip(".") for each in node.names)


def test_no_internal_is_imported():
    files = [each for folder in ("src", "fixtures", "suites") for each in (ROOT / folder).rglob("*.py")]
    names = {name for each in files for name in imported(each)}
    assert "pytest" in names
    private = {name for name in names if any(part[0] == "_" and part[1] != "_" for part in name.split("."))}
    assert private | {name for name in names if name.partition(".")[0] in INTERNAL} == set()
