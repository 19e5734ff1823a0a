"""The files of `/sys/class/infiniband`, as `grep -H` prints them: `mlx5_0/ports/1/state:4: ACTIVE`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

_OF_PORT = re.compile(r"^([^/:\s]+)/ports/(\d+)/([^:\s]+):(.*)$", re.MULTILINE)
_BOARD = re.compile(r"^([^/:\s]+)/board_id:(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Port:
    device: str
    number: int
    state: str
    """`ACTIVE`, `DOWN`, `INIT` and so on."""
    gbit_s: float
    link_layer: str
    board: str = ""
    counters: Mapping[str, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.device if self.number == 1 else f"{self.device}:{self.number}"

    @property
    def active(self) -> bool:
        return self.state.startswith("ACTIVE")


def parse(text: str) -> list[Port]:
    """A file that could not be read has no line."""
    files: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    for device, number, path, content in _OF_PORT.findall(text):
        files[device, int(number)][path] = content.strip()
    boards = dict(_BOARD.findall(text))
    return [_port(*where, own, boards.get(where[0], "")) for where, own in sorted(files.items()) if "state" in own]


def _port(device: str, number: int, files: Mapping[str, str], board: str) -> Port:
    rate = re.match(r"\d+(\.\d+)?", files.get("rate", ""))
    return Port(
        device=device,
        number=number,
        state=files["state"].rpartition(" ")[2],
        gbit_s=float(rate[0]) if rate else 0,
        link_layer=files.get("link_layer", ""),
        board=board.strip(),
        counters={k.partition("/")[2]: int(v) for k, v in files.items() if "counters/" in k and v.isdigit()},
    )
