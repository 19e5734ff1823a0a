"""A file for `--checks` with every way to reach a drill."""

from gpucert.checks import OWN, OWN_CHECK_FAILS, Suite
from gpucert.probes.probe import PROBES, probe


def test_fixture(plugin_restart):
    assert plugin_restart.computes


@probe()
def after_a_drill(bench, plugin_restart):
    return plugin_restart


def test_need(after_a_drill):
    assert after_a_drill.computes


def test_observe(node, observe):
    assert observe("plugin_restart").computes


def test_request(node, request):
    assert request.getfixturevalue("plugin_restart").computes


@OWN.check("declared", OWN_CHECK_FAILS, probe="plugin_restart")
def test_declared(node):
    assert node.cards


@Suite("own", order=600).check("suite", OWN_CHECK_FAILS)
def test_suite(revalidation):
    assert revalidation.computes


@probe()
def borrowed(bench, working_gpus):
    return PROBES["plugin_restart"].function(bench, working_gpus)


def test_borrowed(borrowed):
    assert borrowed.computes


@probe(disruptive=True)
def own_drill(bench):
    return bench.node.name


def test_own_drill(own_drill):
    assert own_drill == "gpu-1"
