"""The pages that are made from the code."""

import re
import runpy

import pytest

from gpucert.config import Config
from support import ROOT


@pytest.fixture(scope="module")
def pages():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "tools")
        return runpy.run_path(str(ROOT / "tools/make_reference.py"))["pages"]()


def test_pages_and_schemas_are_current(pages):
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert not stale, "run: python tools/make_reference.py"


def test_every_check_and_top_level_key_is_listed(pages):
    declared = [
        f"| `{path.parent.name}.{name}` |"
        for path in ROOT.glob("suites/*/test_*.py")
        for name in re.findall(r'@suite\.(?:check|advice)\(\s*"(\w+)"', path.read_text())
    ]
    assert len(declared) > 80
    assert [each for each in declared if each not in pages[ROOT / "docs/checks.md"]] == []
    text = pages[ROOT / "docs/configuration.md"]
    assert [key for key in Config.model_fields if f"\n| `{key}` |" not in text and f"\n## {key}\n" not in text] == []
