"""Judging RDMA ports. Many sound nodes have ports that are down or slow: those for storage, and those with no cable."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpucert.checks import Culprit
from gpucert.parsers.rdma_ports import Port

_LINK_EVENTS = ("link_downed", "link_error_recovery")
_DAMAGE = ("symbol_error", "port_rcv_errors")
_RETRIES = ("local_ack_timeout_err", "packet_seq_err", "rnr_nak_retry_err")
"""The other node, or the way to it, may cause these."""
MOST_DAMAGE = 10
"""A sound link has a damaged symbol now and then."""


def _rate(port: Port) -> float:
    return port.gbit_s if port.active else 0


def _said(port: Port, usual: float) -> str:
    state = f"runs at {port.gbit_s:g} Gb/s" if port.active else f"is {port.state}"
    return f"the port {state}, and its peers run at {usual:g} Gb/s"


def bad_ports(nodes: Mapping[str, Sequence[Port]], gpus: int) -> Iterator[Culprit]:
    """Of like nodes. Names may differ from node to node, so it is their lists of rates that are compared."""
    ranked = {node: sorted(map(_rate, ports), reverse=True) for node, ports in nodes.items()}
    width = max(map(len, ranked.values()), default=0)
    ranked = {node: own + [0] * (width - len(own)) for node, own in ranked.items()}
    usual = [statistics.median_high(each) for each in zip(*ranked.values(), strict=True)]
    named = defaultdict(list)
    for port in (each for ports in nodes.values() for each in ports):
        named[port.name].append(_rate(port))
    by_name = {name: statistics.median_high(rates) for name, rates in named.items()}
    for node, ports in nodes.items():
        found = dict(_odd_ones_out(ports, gpus))
        if short := [due for due, rate in zip(usual, ranked[node], strict=True) if rate < due]:
            found |= {x.name: _said(x, by_name[x.name]) for x in ports if _rate(x) < by_name[x.name]}
            if not found:
                has, due = (sum(each >= short[0] for each in rates) for rates in (ranked[node], usual))
                yield Culprit(node, None, f"{has} ports are up at {short[0]:g} Gb/s, and like nodes have {due}")
        yield from (Culprit(node, None, said, name) for name, said in found.items())


def _odd_ones_out(ports: Sequence[Port], gpus: int) -> Iterator[tuple[str, str]]:
    """Where there is one NIC of a make for each GPU, all are rails. That shows one which is down on every node."""
    makes = defaultdict(list)
    for each in ports:
        makes[each.link_layer, each.board].append(each)
    for own in (each for each in makes.values() if len(each) == gpus):
        best = max(map(_rate, own))
        if 4 * len(worse := [each for each in own if _rate(each) < best]) <= len(own):
            yield from ((each.name, _said(each, best)) for each in worse)


def rises(before: Sequence[Port], after: Sequence[Port]) -> dict[tuple[str, str], int]:
    """By port and counter."""
    earlier = {each.name: each.counters for each in before}
    return {
        (port.name, counter): rise
        for port in after
        for counter in (*_LINK_EVENTS, *_DAMAGE, *_RETRIES)
        if counter in earlier.get(port.name, {})
        and (rise := port.counters.get(counter, 0) - earlier[port.name][counter]) > 0
    }


def is_grave(counter: str, rise: int) -> bool:
    return counter in _LINK_EVENTS or (counter in _DAMAGE and rise > MOST_DAMAGE)
