"""One DaemonSet of a GPU stack."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    job: str
    namespace: str
    name: str
    container: str
    image: str
    selector: Mapping[str, str]
    inits: tuple[str, ...] = ()
    through_toolkit: bool = False
    """Its pods name the runtime class, where there is one."""
    arguments: tuple[str, ...] = ()

    def goes_to(self, labels: Mapping[str, str]) -> bool:
        return self.selector.items() <= labels.items()
