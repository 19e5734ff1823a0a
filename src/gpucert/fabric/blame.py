"""Picking pairs of like nodes, and telling from their trials which node is to blame.

A *lane* is one test of a pair, such as one rail. A pair is as good as its worse node, so a pass on a lane clears both
there. A node is to blame once it has failed with two partners that are cleared, and has never passed.
"""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Pair = tuple[str, str]
Symptom = Literal["wrong", "failed", "hung", "unmet", "slow"]
Switches = tuple[str, ...]
"""Those above a node, the nearest first."""

MEETING, ALL_RAILS, DOMAIN = "meeting", "all rails", "NVLink domain"
RAIL = "rail "
SLOW_BELOW = 0.75
"""Of the usual rate: halfway to a link at half speed."""
WITNESSES = 2
MOST_TRIES = 3
"""With partners that are not cleared themselves."""
MOST_ROUNDS, LAST_REPEAT = 6, 4
NODES_A_REPEAT = 16


@dataclass(frozen=True)
class Trial:
    pair: Pair
    lanes: Mapping[str, float | Symptom | None]
    """Each one's rate, or what went wrong. None passed, and has no rate."""


class Failure(NamedTuple):
    pair: Pair
    lane: str
    symptom: Symptom
    rate: float | None = None

    def partner_of(self, node: str) -> str:
        return self.pair[self.pair[0] == node]


def usual(rates: Collection[float]) -> float:
    """What a sound pair reaches, even where most pairs are slow."""
    high = sorted(rates)[math.ceil(0.9 * len(rates)) - 1]
    return statistics.median(each for each in rates if each >= SLOW_BELOW * high)


class Standing:
    """What the rounds so far say of like nodes."""

    def __init__(
        self,
        nodes: Mapping[str, Switches],
        rounds: Sequence[Sequence[Trial]],
        gone: Collection[str] = (),
        *,
        rails_alike: bool = True,
        slow_below: float = SLOW_BELOW,
    ) -> None:
        """Those that are `gone` get no further partner. Where `rails_alike`, one rail is held against all others."""
        self._nodes, self._done, self._gone, self._rails_alike = nodes, len(rounds), gone, rails_alike
        trials = [each for own in rounds for each in own]
        rates = defaultdict(list)
        for lane, rate in (each for trial in trials for each in trial.lanes.items()):
            if isinstance(rate, float):
                rates[self._pool(lane)].append(rate)
        self._usual = {pool: usual(own) for pool, own in rates.items()}
        self._partners: dict[str, list[str]] = {name: [] for name in nodes}
        self._passed: dict[str, set[str]] = defaultdict(set)
        self._passed_together: set[tuple[frozenset[str], str]] = set()
        self._failures: list[Failure] = []
        for each in trials:
            self._take(each, slow_below)
        self._uncleared: dict[tuple[str, str], list[Failure]] = defaultdict(list)
        for failure in self._failures:
            for node in (each for each in failure.pair if each not in self._passed[failure.lane]):
                self._uncleared[node, failure.lane].append(failure)
        self.blamed: dict[tuple[str, str], list[Failure]] = {}
        """By node and lane, the failures with cleared partners."""
        for (node, lane), own in self._uncleared.items():
            witnessed = [each for each in own if each.partner_of(node) in self._passed[lane]]
            if len({each.partner_of(node) for each in witnessed}) >= WITNESSES:
                self.blamed[node, lane] = witnessed

    def _pool(self, lane: str) -> str:
        return RAIL if self._rails_alike and lane.startswith(RAIL) else lane

    def usual_of(self, lane: str) -> float | None:
        return self._usual.get(self._pool(lane))

    def _take(self, trial: Trial, slow_below: float) -> None:
        first, second = trial.pair
        self._partners[first].append(second)
        self._partners[second].append(first)
        failures = {}
        for lane, result in trial.lanes.items():
            if isinstance(result, str):
                failures[lane] = Failure(trial.pair, lane, result)
            elif result is not None and result < slow_below * self._usual[self._pool(lane)]:
                failures[lane] = Failure(trial.pair, lane, "slow", result)
            else:
                self._passed[lane].update(trial.pair)
                self._passed_together.add((frozenset(trial.pair), lane))
        if any(lane.startswith(RAIL) for lane in failures):
            failures.pop(ALL_RAILS, None)  # a ring is as bad as its worst rail
        self._failures += failures.values()

    @property
    def suspects(self) -> set[str]:
        """Neither cleared nor blamed, on some lane."""
        return {node for node, lane in self._uncleared.keys() - self.blamed.keys()}

    @property
    def untried(self) -> set[str]:
        return {name for name, partners in self._partners.items() if not partners}

    @property
    def sound(self) -> list[str]:
        doubted = {node for node, _ in self._uncleared} | self.untried
        return [each for each in self._nodes if each not in doubted]

    @property
    def hinge(self) -> str | None:
        """A node that was in every trial, as one of three is after two rounds. It may have set the pace of them all."""
        trials = sum(map(len, self._partners.values())) // 2
        return next((name for name, own in self._partners.items() if 0 < trials == len(own)), None)

    def _between_cleared(self) -> dict[tuple[frozenset[str], str], list[Failure]]:
        found = defaultdict(list)
        for each in self._failures:
            if self._passed[each.lane].issuperset(each.pair):
                found[frozenset(each.pair), each.lane].append(each)
        return found

    def _is_confirmed(self, failures: Sequence[Failure]) -> bool:
        """Wrong values need no second look. Only a slow trial is excused without one, as it may have met traffic."""
        pair, lane, symptom, _ = failures[0]
        if any(each.symptom == "wrong" for each in failures):
            return True
        return (frozenset(pair), lane) not in self._passed_together and (len(failures) > 1 or symptom != "slow")

    @property
    def bad_paths(self) -> list[Failure]:
        """Between two nodes that each pass with others."""
        confirmed = filter(self._is_confirmed, self._between_cleared().values())
        return [min(own, key=lambda each: each.symptom != "wrong") for own in confirmed]

    @property
    def doubts(self) -> list[Failure]:
        """The same, where it happened only once."""
        return [own[0] for own in self._between_cleared().values() if not self._is_confirmed(own)]

    @property
    def undecided(self) -> list[Failure]:
        """Those that no blame accounts for. A node that went after one slow trial has not had its chance."""
        found = {}
        for node, lane in self._uncleared.keys() - self.blamed.keys():
            own = [x for x in self._uncleared[node, lane] if (x.partner_of(node), lane) not in self.blamed]
            for each in own:
                if len(own) > 1 or each.symptom == "wrong" or not any(name in self._gone for name in each.pair):
                    found[frozenset(each.pair), lane] = each
        return sorted(found.values(), key=lambda each: each[:2])

    def next_pairs(self) -> list[Pair]:
        """First within each switch, and then across them. A suspect always goes first, and gets a sound partner."""
        order = sorted(self._nodes, key=lambda name: (self._nodes[name][::-1], name))
        free = dict.fromkeys(each for each in order if each not in self._gone)
        if not self._done:
            return self._neighbours(list(free))
        pairs = self._for_suspects(free) if self._done < MOST_ROUNDS else []
        if self._done == 1:
            rest = list(free)
            pairs += zip(rest[: len(rest) // 2], rest[len(rest) // 2 :], strict=False)
        elif self._done < LAST_REPEAT:
            pairs += self._repeats(free)
            others = [each for each in free if each != self.hinge]
            pairs += self._neighbours(others) if self.hinge and not pairs else []
        return pairs

    def _neighbours(self, names: list[str]) -> list[Pair]:
        even, odd = list[str](), list[str]()
        for _, group in itertools.groupby(names, key=self._nodes.__getitem__):
            own = list(group)
            odd += [own.pop()] if len(own) % 2 else []
            even += own
        lined_up = even + odd
        return list(zip(lined_up[::2], lined_up[1::2], strict=False))

    def _for_suspects(self, free: dict[str, None]) -> list[Pair]:
        """It takes its nodes out of `free`."""
        open_, sound, pairs = self.suspects | self.untried, self.sound, []
        waiting = [each for each in free if each in open_]
        restless = [each for each in waiting if len(self._partners[each]) < MOST_TRIES]
        for seekers, candidates in ((waiting, sound), (restless, restless)):
            for node in (each for each in seekers if each in free):
                new = (x for x in candidates if x in free and x != node and x not in self._partners[node])
                if partner := min(new, key=lambda each: self._nodes[each] != self._nodes[node], default=None):
                    pairs.append((node, partner))
                    del free[node], free[partner]
        return pairs

    def _repeats(self, free: dict[str, None]) -> list[Pair]:
        """Only a few of the slow pairs, one at each switch: a sound fabric may not carry all of its nodes at once."""
        once, pairs, busy = dict[Pair, bool](), list[Pair](), set[Switches]()
        repeated = False
        for (pair, _, symptom, _), *_ in self._between_cleared().values():
            if self._partners[pair[0]].count(pair[1]) == 1:
                once[pair] = once.get(pair, True) and symptom == "slow"
            else:
                repeated = True
        room = 0 if repeated else max(1, len(self._nodes) // NODES_A_REPEAT)
        for pair, only_slow in once.items():
            switches = {self._nodes[each][:1] for each in pair} - {()}
            if all(each in free for each in pair) and not (only_slow and (not room or switches & busy)):
                pairs.append(pair)
                del free[pair[0]], free[pair[1]]
                room, busy = room - only_slow, busy | switches
        return pairs
