"""Next steps as prose and as commands."""

import gc
import importlib
import re
import shlex
import subprocess

import pytest

from gpucert import plugin
from gpucert.diagnosis import next_steps, talos
from gpucert.diagnosis.next_steps import Host
from gpucert.inventory import registry
from gpucert.model.outcomes import LAYERS, Finding
from gpucert.report import conformance, layers
from support import ROOT
from support.programs import program


@pytest.fixture(scope="module")
def shipped():
    """Every next step that the project's source has."""
    for path in plugin.SUITES.glob("*/test_*.py"):
        importlib.import_module(f"gpucert.suites.{path.parent.name}.{path.stem}")
    steps = {each.next_step for each in gc.get_objects() if type(each) is Finding}
    return steps | {step for x in registry.known() for step in (*x.advice.values(), *x.layer_advice.values())}


def test_no_command_has_prose_in_it_and_no_prose_a_lead_in_to_one(shipped):
    assert len(shipped) > 150
    for prose, commands in map(next_steps.split, shipped):
        assert not [x for x in commands if re.search(r", |: | (the|for|to|with|and|on|that|which|it) ", x)]
        assert not [x for x in prose if re.search(r": (nvidia-|dmesg|ls |kubectl|dcgmi|ib[a-z_]+\b)", x)]


def test_every_command_is_a_line_of_shell(shipped):
    hosts = [Host("a", devices=["mlx5_1"]), Host("b"), Host("c", "10.0.0.3"), Host("d", "10.0.0.4")]
    lines = [each for step in shipped for each in next_steps.of(step, hosts).commands]
    assert subprocess.run(["sh", "-n"], input="\n".join(lines), text=True).returncode == 0
    assert not [each for each in lines if "{node}" in each or "NIC" in each]


def test_pasted_commands_reach_each_node_and_a_name_stays_a_name(tmp_path):
    names, step = ["gpu-1", "$(touch x); 'y"], "kubectl cordon {node}; then on it: dmesg | grep -e 'xe '; replace it"
    advice, commands = next_steps.of(step, list(map(Host, names)))
    stand_ins = 'kubectl() { echo "$1|$2"; }; ssh() { echo "$1|$2"; }'
    said = subprocess.run(["sh", "-c", "\n".join([stand_ins, *commands])], cwd=tmp_path, capture_output=True, text=True)
    on_hosts = [f"{name}|sudo dmesg | grep -e 'xe '" for name in names]
    assert said.stdout.splitlines() == [f"cordon|{name}" for name in names] + on_hosts
    assert (advice, list(tmp_path.iterdir())) == ("Replace it.", [])


def test_each_node_gets_its_own_nic():
    hosts = [Host("a", devices=["mlx5_1"]), Host("b", devices=["mlx5_7"])]
    assert next_steps.of("On {node}: mlxlink -d NIC", hosts).commands == [
        "ssh a 'sudo mlxlink -d mlx5_1'",
        "ssh b 'sudo mlxlink -d mlx5_7'",
    ]


def test_talos_gets_talosctl_and_no_shell(shipped):
    for step in shipped:
        assert not [each for each in next_steps.of(step, [Host("a", "10.0.0.3")]).commands if "ssh" in each]
    advice, commands = next_steps.of("On {node}: nvidia-smi -L; dmesg | grep NVRM", [Host("a", "10.0.0.3")])
    assert (commands, "nvidia-smi -L" in advice) == (["talosctl -n 10.0.0.3 dmesg | grep NVRM"], True)


def test_real_talosctl_takes_each_command(shipped, tmp_path):
    """With no config, it reads its arguments and then has nowhere to connect to."""
    commands = {each for step in shipped for each in next_steps.split(step)[1]}
    lines = {line.partition(" | ")[0] for each in commands for line in talos.translated(each)}
    for line in {" ".join(each.split()[3:5]): each for each in lines}.values():
        words = [program("talosctl"), *shlex.split(line.replace("{node}", "127.0.0.1"))[1:]]
        said = subprocess.run(words, env={"HOME": str(tmp_path)}, capture_output=True, text=True).stderr
        assert re.search("config|endpoints", said), said
        assert not re.search("unknown|accepts|Usage", said), said


def test_every_layer_has_its_advice():
    assert tuple(layers.ADVICE) == LAYERS


def test_conformance_names_checks_that_exist():
    reference = (ROOT / "docs/checks.md").read_text()
    assert [x for each in conformance.REQUIREMENTS for x in each.checks.split() if f"| `{x}` |" not in reference] == []
