"""A file for `--checks`. It reads each released attribute from the objects of a real run.

A class may list an attribute that only leads to another object's, and that may be gone.
"""

import pkgutil

from recorded import SURFACE

from gpucert.probes.probe import probe

CLASSES = {path: pkgutil.resolve_name(path) for path in SURFACE["classes"]}


def missing(*objects):
    found = []
    for each in objects:
        paths = [path for path, cls in CLASSES.items() if isinstance(each, cls)]
        assert paths, f"{type(each).__name__} is no released class"
        found += [f"{path}.{name}" for path in paths for name in SURFACE["classes"][path] if not hasattr(each, name)]
    return found


@probe()
def missing_in_a_probe(bench):
    return missing(bench, bench.trail, bench.api, bench.plan, bench.node, bench.config)


def test_attributes_on_a_node(missing_in_a_probe, observe, node, gpu):
    survey = observe("survey")
    assert missing_in_a_probe + missing(node, *node.resources, gpu, survey, *survey.samples) == []


def test_attributes_of_the_cluster(plan, fleet):
    assert missing(plan, plan.cluster, plan.selection, plan.workspace, fleet, fleet.nodes[0], fleet.checks[0]) == []
