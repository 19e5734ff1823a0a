"""Write the reference pages of docs/, and docs/schemas/, from the code. A test fails when they are stale."""

from pathlib import Path

from reference import api, checks, configuration, schemas

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- Written by `python tools/make_reference.py`. Change the code, and run it again. -->\n"


def pages() -> dict[Path, str]:
    return {
        DOCS / "api.md": NOTICE + api.page(),
        DOCS / "checks.md": NOTICE + checks.page(),
        DOCS / "configuration.md": NOTICE + configuration.page(),
        **{DOCS / "schemas" / name: text for name, text in schemas.generate().items()},
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
