"""From a finding's next step to prose, and to commands that can be pasted for all of its nodes.

A next step is clauses, with `; ` or `. ` between them. One that starts with a known program is a command. It may come
after `then`, and after a lead-in such as `On {node}:`. Any other clause is prose.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpucert.diagnosis import talos
from gpucert.inventory import registry

_OF_THE_CLUSTER = ("kubectl", "gpucert")
_OF_A_HOST = (
    *("cat", "containerd", "dmesg", "fuser", "ipmitool", "journalctl", "ldconfig", "ls", "lsmod", "lspci", "mokutil"),
    *("sysctl", "systemctl", "uname", "ibstat", "mlxlink"),
)
_LEAD_IN = re.compile(r"(?:then )?(?:[Oo]n (?:\{node\}|it|the node)(, under load)?(?:, as root)?: )?(?:then )?")
_VARIABLE = '"$node"'
_DEVICE = re.compile(r"\bNIC\b")


class Host(NamedTuple):
    name: str
    talos: str | None = None
    """On Talos, which has no shell, what talosctl knows it by."""
    devices: Sequence[str] = ()
    """Those to blame that are no GPU."""


class Steps(NamedTuple):
    advice: str
    commands: list[str]


def split(step: str) -> tuple[list[str], list[str]]:
    """Its prose and its commands."""
    programs = {*_OF_THE_CLUSTER, *_OF_A_HOST, *(each for vendor in registry.known() for each in vendor.programs)}
    prose, commands = [], []
    for clause in filter(None, re.split(r"[;.] ", step)):
        lead_in = _LEAD_IN.match(clause)
        rest = clause[lead_in.end() :] if lead_in else clause
        if rest.partition(" ")[0] in programs:
            commands.append(rest)
            prose += ["Run the commands while the GPU is under load"] * bool(lead_in and lead_in[1])
        else:
            prose.append(re.sub(r"^then ", "", clause).replace("{node}: ", "{node}, "))
    return prose, commands


def of(step: str, hosts: Sequence[Host]) -> Steps:
    prose, commands = split(step)
    targets: dict[str, list[str]] = defaultdict(list)
    for each in hosts or [Host("NODE")]:
        for line, target in _for_host(commands, each):
            targets[line].append(target)
    if any(each.talos for each in hosts):
        on_host = (each for each in commands if not each.startswith(_OF_THE_CLUSTER))
        if lacking := [each for each in on_host if not talos.translated(each)]:
            prose.append(f"Talos has no shell, so this needs a privileged pod that has the tool: {'; '.join(lacking)}")
    where = hosts[0].name if len(hosts) == 1 else "each node" if hosts else "the node"
    advice = " ".join(f"{each[:1].upper()}{each[1:].rstrip('.')}.".replace("{node}", where) for each in prose)
    return Steps(advice, [_pasteable(line, list(dict.fromkeys(names))) for line, names in targets.items()])


def _for_host(commands: list[str], host: Host) -> Iterator[tuple[str, str]]:
    """Each line has `{node}` for the name that comes with it."""
    local = []
    for command in commands:
        if command.startswith(_OF_THE_CLUSTER):
            yield command, host.name
        elif _DEVICE.search(command):
            local += [command.replace("NIC", shlex.quote(each)) for each in host.devices]
        else:
            local.append(command)
    if host.talos and local:
        lines = [line for each in local for line in talos.translated(each)] or talos.translated("dmesg")
        yield from ((line, host.talos) for line in dict.fromkeys(lines))
    elif local:
        yield "ssh {node} " + _quoted("; ".join(f"sudo {each}" for each in local)), host.name


def _quoted(script: str) -> str:
    return f'"{script}"' if "'" in script and not re.search(r'["$`\\!]', script) else shlex.quote(script)


def _pasteable(line: str, names: list[str]) -> str:
    if len(names) == 1 or "{node}" not in line:
        return line.replace("{node}", shlex.quote(names[0]))
    return f"for node in {shlex.join(names)}; do {line.replace('{node}', _VARIABLE)}; done"
