"""The files under `manifests/`."""

import functools
from importlib import resources

import yaml

from gpucert.kube.objects import Obj

ROOT = resources.files("gpucert.manifests")


@functools.cache
def documents(path: str) -> list[Obj]:
    """Shared between callers: build on them with `merged`, which copies."""
    return list(yaml.safe_load_all(ROOT.joinpath(path).read_text(encoding="utf-8")))


def probe(name: str) -> Obj:
    return documents(f"probes/{name}.yaml")[0]


def scripts() -> dict[str, str]:
    files = [each for each in ROOT.joinpath("scripts").iterdir() if each.is_file()]
    return {each.name: each.read_text(encoding="utf-8") for each in files}
