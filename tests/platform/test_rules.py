"""Messages from public incident reports that the sandbox does not rebuild, and stacks that mislead."""

from dataclasses import replace

import pytest

from gpucert.diagnosis import findings, rules, stack
from gpucert.inventory.node import parse_node
from gpucert.inventory.operands import Operand
from gpucert.model.outcomes import Untested

HOOK = "error running hook #0: error running hook: exit status 1, stdout: , stderr: nvidia-container-cli.real:"
NO_HANDLER = 'FailedCreatePodSandBox: failed to get sandbox runtime: no runtime for "nvidia" is configured'


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("driver", "ERROR: modpost: GPL-incompatible module nvidia.ko uses GPL-only symbol"),
        ("driver", "failed to load module nvidia-uvm"),
        ("driver", "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service"),
        ("driver", f"{HOOK} initialization error: driver error: failed to process request: unknown"),
        ("driver", "(error code forward compatibility was attempted on non supported HW)!"),
        ("hardware", "CUDA error: uncorrectable NVLink error detected during the execution"),
        ("hardware", "NVRM: GPU 0000:3b:00.0: RmInitAdapter failed!"),
        ("runtime", f"{HOOK} initialization error: nvml error: insufficient permissions: unknown"),
        ("runtime", "nvidia-container-cli: ldcache error: process /sbin/ldconfig terminated with signal 9"),
        ("runtime", "fork/exec /usr/bin/nvidia-container-runtime: no such file or directory"),
        ("runtime", "failed to construct resource managers: invalid device discovery strategy"),
        ("runtime", 'failed to setup network for sandbox "4f": plugin type="calico" failed (add)'),
    ],
)
def test_message_has_its_layer(layer, message):
    assert rules.match(message).layer == layer


def test_message_that_no_rule_knows_is_left_to_the_check():
    assert rules.explain("segmentation fault", findings.CRASHED).finding.layer == "unknown"


def test_probe_that_is_too_new_for_the_driver_is_no_fault():
    problem = rules.explain("forward compatibility was attempted on non supported HW", findings.CRASHED)
    assert isinstance(problem, Untested)
    assert "images.vectoradd" in str(problem)


def stuck(role, step=None, failing=None, said=""):
    return Operand(role, "gpu-operator", role, role, role, False, step, failing, "not Ready", "", {}, said)


def node_with(*operands):
    return replace(parse_node({"metadata": {"name": "gpu-1"}}), operands=operands)


@pytest.mark.parametrize(
    ("layer", "lowest"),
    [
        ("driver", [stuck("driver", failing="nvidia-driver-ctr", said="never heard before")]),
        ("driver", [stuck("toolkit", "driver-validation")]),
        ("image", [stuck("driver", failing="nvidia-driver-ctr", said="ErrImagePull")]),
        ("runtime", []),
    ],
)
def test_missing_handler_is_a_consequence_until_the_driver_is_up(layer, lowest):
    above = [
        stuck("validator", "driver-validation", said=NO_HANDLER),
        stuck("device-plugin", "toolkit-validation", said=NO_HANDLER),
    ]
    assert stack.root_cause(node_with(*above, *lowest)).finding.layer == layer
