"""All that the last release offered is still there. More may be added."""

import hashlib
import inspect
import pkgutil

import pytest

from surface import describe
from surface.recorded import RELEASED, SURFACE

REMOVED = {"gpucert.plugin.forks"}
"""It replaced a private part of execnet, and nothing took its place."""
GONE = {
    # They wrote the file through which workers told of their progress.
    "gpucert.report.live": {"FILE", "say", "tell"},
    # The plots' margins in pixels, which clipped their labels, and the length of a list that is now whole.
    "gpucert.report.charts": {"BOTTOM", "LEFT", "RIGHT", "TOP", "TREND_RIGHT", "MOST_LINES"},
}


def require(part, present):
    """`present` gives the names that an owner has today. It raises for an owner that is gone."""
    lines = []
    for owner in sorted(SURFACE[part].keys() - REMOVED):
        try:
            missing = sorted(set(SURFACE[part][owner]) - set(present(owner)) - GONE.get(owner, set()))
        except (ImportError, AttributeError, KeyError) as error:
            missing = [f"everything ({error!r})"]
        lines += [f"{owner} lacks {', '.join(missing)}"] if missing else []
    if lines:
        pytest.fail("\n".join([f"Released {part} are missing:", *lines]), pytrace=False)


@pytest.mark.parametrize("part", describe.LISTED)
def test_commands_and_checks(part):
    today = describe.LISTED[part]()
    require(part, lambda owner: today[owner])


def test_modules_and_their_names():
    def present(path):
        module = pkgutil.resolve_name(f"{path}:")
        return [each for each in SURFACE["modules"][path] if hasattr(module, each)]

    require("modules", present)


def test_members_of_what_a_check_is_handed():
    require("classes", lambda path: describe.members(pkgutil.resolve_name(path)))


def test_keywords_of_what_a_check_calls():
    require("keywords", lambda path: inspect.signature(pkgutil.resolve_name(path)).parameters)


def test_copy_of_the_examples_is_unchanged():
    files = [each for each in RELEASED.glob("examples/**/*.*") if each.suffix != ".pyc"]
    found = {each.relative_to(RELEASED).as_posix(): [hashlib.sha256(each.read_bytes()).hexdigest()] for each in files}
    assert found == SURFACE["examples"]
