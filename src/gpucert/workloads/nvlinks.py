"""How many NVLinks a card should have up, going by its peers."""

import re

_BRIDGED = re.compile(r"PCI|NVL\b|RTX|Quadro|TITAN|\bA[34]0\b", re.IGNORECASE)
_MESHED = re.compile(r"[VP]100")
_WHOLE_BOARD = 8


def needs_a_bridge(model: str) -> bool:
    """Such a card is healthy with no link up. Any other that has NVLink sits on a board that wires it."""
    return bool(_BRIDGED.search(model))


def may_differ(model: str, cards: int) -> bool:
    """Before NVSwitch, a board is a mesh. A machine that has a part of one has each card's links to the rest off."""
    return bool(_MESHED.search(model)) and cards < _WHOLE_BOARD
