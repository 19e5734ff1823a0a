"""What the project's own tests share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CAPTURES = Path(os.environ.get("GPUCERT_CAPTURES", ROOT.parent / "shared/captures"))


def lacking(reason):
    """Skip a test whose program or capture is not here. CI has them all, so there it fails."""
    if os.environ.get("GPUCERT_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)
