"""Each node's own figures. A pair is as slow as its slower node, so a node's best is what speaks of the node."""

import statistics
from collections.abc import Collection, Iterator, Mapping

from gpucert.fabric.blame import ALL_RAILS, DOMAIN, MEETING, Pair
from gpucert.fabric.island import Island
from gpucert.fabric.meeting import Meeting, Outpost
from gpucert.model.results import BUS_BANDWIDTH, RAIL_BANDWIDTH, Measurement

METRICS = {ALL_RAILS: BUS_BANDWIDTH, DOMAIN: "fabric.domain_bandwidth"}


def measured(
    meeting: Meeting, node: str, outpost: Outpost, size: int, context: Mapping[str, str]
) -> dict[str, Measurement]:
    """What one meeting gives for one of its nodes, by lane."""
    side, found = meeting.sides[node], {}
    for lane in (k for k, result in meeting.lanes.items() if k != MEETING and isinstance(result, float)):
        log, rail = side.runs[lane].log, lane.rpartition(" ")[2]
        settings = {
            "tool_major": (log.version or "unknown").partition(".")[0],
            "way": outpost.way.kind,
            "bytes": str(size),
        }
        own = {"tool_version": log.version or "unknown", "network": log.network or "unknown"}
        own |= {"switch": outpost.switches[0]} if outpost.switches else {}
        if lane in METRICS:
            settings["gpus"] = str(2 * len(outpost.gpus))
        else:
            settings |= {} if side.rails_alike else {"rail": rail}
            own |= {"rail": rail, "nic": "+".join(log.nics)}
        found[lane] = Measurement(
            metric=METRICS.get(lane, RAIL_BANDWIDTH),
            node=node,
            gpu_uuid=None if lane in METRICS else outpost.gpus[int(rail)],
            gpu_model=outpost.model,
            unit="GB/s",
            higher_is_better=True,
            samples=[float(f"{each:.6g}") for each in meeting.samples(lane)],
            settings=settings,
            context={**context, **own},
        )
    return found


def _best(island: Island, node: str) -> dict[str, Measurement]:
    every = (each for meeting in island.meetings[node] for each in meeting.sides[node].measurements.items())
    return dict(sorted(every, key=lambda each: statistics.median(each[1].samples)))


def of_nodes(island: Island) -> Iterator[Measurement]:
    """A node that may only have had slow partners has none."""
    standing, sound = island.standing, set(island.standing.sound)
    unfit = {each.node for each in (*island.on_sockets, *island.without_gpudirect)}
    blamed = {node for node, _ in standing.blamed}
    undecided = {(node, each.lane) for each in standing.undecided for node in each.pair}
    for node in (each for each in island.outposts if each in sound | unfit | blamed | {name for name, _ in undecided}):
        for lane, figure in sorted(_best(island, node).items()):
            bad = node in unfit or (node, lane) in standing.blamed or (node, lane) in undecided
            spoilt = lane == ALL_RAILS and node not in sound
            yield figure.model_copy(update={"explained": bad or spoilt})


def partners(island: Island, wanted: Collection[str]) -> list[Pair]:
    """For measuring again: each gets the fastest sound node that is left, and failing that one of the others."""

    def pace(node: str) -> float:
        return -sum(statistics.median(each.samples) for each in _best(island, node).values())

    sound = sorted((each for each in island.standing.sound if each not in island.stopped), key=pace)
    waiting, pairs = [each for each in island.outposts if each in wanted], []
    spare = [each for each in sound if each not in wanted]
    while waiting:
        node = waiting.pop(0)
        if spare:  # with too few, a further round is better than a partner that may be the slow one
            spare.append(partner := spare.pop(0))
        elif waiting and {node, waiting[0]} <= set(sound):
            partner = waiting.pop(0)
        elif not (partner := next((each for each in sound if each != node), "")):
            continue
        pairs.append((node, partner))
    return pairs
