"""From what a test raised to its outcome, its message and the layer to blame."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from gpucert.checks import CURRENT, Check, Culprits, EachGpu, warn
from gpucert.diagnosis import rules
from gpucert.inventory.node import GpuNode
from gpucert.outcomes import OUTCOMES, Blocked, ClusterFault, CouldNotAsk, NotApplicable, Problem, Unavailable, Untested
from gpucert.probes.shard import as_problem
from gpucert.results import CheckResult, GpuOutcome, Suspicion
from gpucert.text import count, excerpt, some

CAUGHT = (Exception, pytest.fail.Exception, pytest.skip.Exception)


@dataclass
class Assessment:
    check: Check
    result: CheckResult
    suspicions: list[Suspicion] = field(default_factory=list)
    node: GpuNode | None = None

    def call(self, test: Callable[..., object], arguments: dict[str, object]) -> None:
        """Run a test: once, or once for each GPU if one of its arguments is an `EachGpu`."""
        name, each = next(((k, v) for k, v in arguments.items() if isinstance(v, EachGpu)), (None, None))
        if name is None or each is None:
            return self._conclude(self._attempt(lambda: test(**arguments), None))

        def on(value: object) -> Callable[[], object]:
            return lambda: _raise(value) if isinstance(value, Problem) else test(**{**arguments, name: value})

        problems = {uuid: self._attempt(on(value), uuid) for uuid, value in sorted(each.by_uuid.items())}
        self.result.gpus = {
            uuid: GpuOutcome(outcome=problem.outcome, message=str(problem)) if problem else GpuOutcome(outcome="passed")
            for uuid, problem in problems.items()
        }
        worst = min((gpu.outcome for gpu in self.result.gpus.values()), key=OUTCOMES.index, default="not_applicable")
        if each.left_out and OUTCOMES.index(each.left_out.outcome) < OUTCOMES.index(worst):
            self._note(each.left_out, None)
            return self._conclude(each.left_out)
        if not problems:
            return self._conclude(Untested("no GPU was seen"))
        concerned = {uuid: problem for uuid, problem in problems.items() if problem and problem.outcome == worst}
        self._conclude(next(iter(concerned.values()), None))
        if concerned and worst != "not_applicable":
            self.result.message = "; ".join(f"{uuid}: {problem}" for uuid, problem in concerned.items())
            self.result.unavailable = all(isinstance(problem, Unavailable) for problem in concerned.values())
        return self._merge_warnings()

    def raised(self, error: BaseException) -> None:
        """The test never ran, or its teardown broke."""
        problem = _problem(error)
        self._note(problem, None)
        self._conclude(problem)

    def _attempt(self, test: Callable[[], object], gpu: str | None) -> Problem | None:
        CURRENT.set((self.result, gpu))
        try:
            test()
        except CAUGHT as error:
            problem = _problem(error)
            if isinstance(problem, ClusterFault) and self.check.finding is None:
                warn(str(problem))
                return None
            self._note(problem, gpu)
            return problem
        return None

    def _note(self, problem: Problem, gpu: str | None) -> None:
        finding, nodes = problem.finding, (self.result.node,)
        if isinstance(problem, ClusterFault):
            finding = finding or rules.match(str(problem), "probe") or self.check.finding
            self.result.layer = self.result.layer or (finding.layer if finding else "unknown")
        if finding and self.node:
            finding = rules.weighed(finding, self.node)
        culprits = problem.culprits if isinstance(problem, Culprits) else []
        self.result.gpus |= {
            each.gpu: GpuOutcome(outcome="failed", message=each.evidence) for each in culprits if each.gpu
        }
        if self.result.node is None:
            self.result.blamed = sorted({*getattr(problem, "nodes", ()), *(each.node for each in culprits)})
        if finding and culprits:
            self.suspicions += [Suspicion(finding=finding, **each._asdict()) for each in culprits]
        elif finding:
            self.suspicions += [
                Suspicion(
                    finding=finding, evidence=str(problem), node=node, gpu=each, blocked=isinstance(problem, Blocked)
                )
                for node in getattr(problem, "nodes", ()) or nodes
                for each in getattr(problem, "gpus", ()) or [gpu]
            ]

    def _conclude(self, problem: Problem | None) -> None:
        self.result.outcome = problem.outcome if problem else "passed"
        self.result.message = str(problem or "")
        self.result.unavailable = isinstance(problem, Unavailable)

    def _merge_warnings(self) -> None:
        """One line where every GPU of the node has the same thing to say."""
        said = {warning.partition(": ")[2] for warning in self.result.warnings}
        if len(said) == 1 and len(self.result.warnings) == len(self.result.gpus) > 1:
            self.result.warnings = [f"all {count(len(self.result.gpus), 'GPU')}: {some(said)}"]


def _raise(problem: Problem) -> None:
    raise problem


def _problem(error: BaseException) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return ClusterFault(excerpt(str(error).partition("\nassert ")[0], 1000))
    if isinstance(error, pytest.skip.Exception):
        return NotApplicable(str(error))
    if isinstance(error, pytest.FixtureLookupError):
        return CouldNotAsk(f"there is no fixture named '{error.argname}'")
    return as_problem(error)
