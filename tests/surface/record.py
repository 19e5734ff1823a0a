"""Record a release's public surface. Run it with the Python of a checkout of that release:

RELEASE/.venv/bin/python tests/surface/record.py RELEASE > tests/surface/released/surface.yaml
"""

import ast
import hashlib
import importlib
import inspect
import pkgutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

import describe
import yaml

import gpucert

FOLDERS = {"src/gpucert": "gpucert", **{each: f"gpucert.{each}" for each in ("fixtures", "suites", "manifests")}}
PROGRAMS = ("*.__main__", "gpucert.manifests.*", "gpucert.sandbox.standins.cu*")
"""These cannot be imported, or only inside a pod."""
HANDED = """checks.* config.* fixtures.* inventory.discovery.* inventory.node.* inventory.operands.* inventory.parts.*
kube.client.Api outcomes.* parsers.* probes.bench.* probes.budget.Demand probes.pod.* probes.trail.* results.*
run.plan.* run.workspace.* workloads.card.*"""
"""The classes whose instances reach a user's check."""
CALLED = """checks:Suite.check checks:Suite.advice checks:Suite.declare fixtures.own_pod:Manifest.load
fixtures.own_pod:Output.measure probes.bench:Bench.manifest probes.bench:Bench.until probes.probe:probe"""
"""The functions that it calls with keywords."""


def git(release, *words):
    return subprocess.check_output(["git", "-C", release, *words], text=True).split()


def modules(release):
    for folder, package in FOLDERS.items():
        for file in git(release, "ls-files", f"{folder}/*.py"):
            name = ".".join([package, *Path(file).relative_to(folder).with_suffix("").parts]).removesuffix(".__init__")
            if not any(fnmatchcase(name, each) for each in PROGRAMS):
                yield importlib.import_module(name)


def names(module):
    own = [*describe.defined(ast.parse(Path(module.__file__).read_text())), *getattr(module, "__all__", ())]
    return [each for each in dict.fromkeys(own) if not isinstance(getattr(module, each), TypeVar)]


def classes(module):
    for name in names(module):
        cls, path = getattr(module, name), f"{module.__name__}.{name}"
        handed = any(fnmatchcase(path, f"gpucert.{each}") for each in HANDED.split())
        if handed and inspect.isclass(cls) and cls.__module__ == module.__name__ and describe.members(cls):
            yield f"{module.__name__}:{name}", describe.members(cls)


def keywords(path):
    parameters = inspect.signature(pkgutil.resolve_name(path)).parameters.values()
    return [each.name for each in parameters if each.kind == each.KEYWORD_ONLY or each.default is not each.empty]


def surface(release):
    return {name: listed() for name, listed in describe.LISTED.items()} | {
        "modules": {each.__name__: names(each) for each in modules(release)},
        "classes": dict(pair for each in modules(release) for pair in classes(each)),
        "keywords": {f"gpucert.{each}": keywords(f"gpucert.{each}") for each in CALLED.split()},
        "examples": {
            each: [hashlib.sha256((release / each).read_bytes()).hexdigest()]
            for each in git(release, "ls-files", "examples")
        },
    }


if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    if not Path(gpucert.__file__).is_relative_to(release):
        sys.exit(f"this Python has the gpucert at {gpucert.__file__}, and not the release's")
    parts = {part: {key: " ".join(own) for key, own in table.items()} for part, table in surface(release).items()}
    print(f"# The public surface of {git(release, 'rev-parse', '--short', 'HEAD')[0]}, as ../record.py wrote it.")
    print(yaml.safe_dump(parts, sort_keys=False, width=110), end="")
