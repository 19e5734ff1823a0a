"""What record.py found in the last release."""

from pathlib import Path

import yaml

RELEASED = Path(__file__).with_name("released")
SURFACE = {
    part: {owner: names.split() for owner, names in table.items()}
    for part, table in yaml.safe_load((RELEASED / "surface.yaml").read_text()).items()
}
