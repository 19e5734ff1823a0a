"""From the records of the checks to the result of the run."""

import time
from datetime import UTC, datetime

from gpucert import __version__
from gpucert.diagnosis.causes import causes
from gpucert.jobs import max_age, waivers
from gpucert.jobs.history import Past
from gpucert.plugin import omissions
from gpucert.plugin.job import Job
from gpucert.plugin.tally import Tally
from gpucert.report import verdict
from gpucert.results import BusyGpu, CheckResult, Coverage, NodeResult, RunResult
from gpucert.run.plan import Plan


def result(
    plan: Plan, job: Job, tally: Tally, past: Past, *, started: float, interrupted: bool, leftovers: list[str]
) -> RunResult:
    nodes, records = tally.nodes, tally.records
    checks = [each.check for each in records] + _vanished(plan, job, tally)
    waived = waivers.Waivers(plan.config, waivers.today())
    suspicions = [kept for each in records for kept in waived.apply(each.check, each.suspicions)]
    busy = []
    if seconds := plan.config.expect.max_age:
        withdrawn = {name for name, node in plan.cluster.nodes.items() if plan.withdrawn(node)}
        busy = max_age.MaxAge(past, seconds, time.time()).apply(nodes, checks, withdrawn)
    coverage = coverage_of(nodes, checks, busy, plan.config.expect.min_coverage, probed=bool(tally.work))

    decision, notes = verdict.decide(checks, coverage, leftovers)
    notes += verdict.of_max_age(checks, busy) + list(map(verdict.of_waiver, waived.uses()))
    if job.rerun:
        notes.append(f"Only what run {job.rerun.run_id} left open was repeated.")
    else:
        notes += omissions.notes(nodes, checks)
    notes += plan.cluster.notes
    remarks = list(dict.fromkeys(note for each in checks for note in each.notes))
    return RunResult(
        run_id=plan.workspace.run_id,
        gpucert_version=__version__,
        started=datetime.fromtimestamp(int(started), UTC),
        seconds=round(time.time() - started, 1),
        server=plan.cluster.server,
        kubernetes_version=plan.cluster.version,
        profile=plan.profile,
        selected=job.selected,
        baseline=job.baseline_file,
        verdict="incomplete" if interrupted and decision == "pass" else decision,
        simulated=plan.cluster.simulated,
        interrupted=interrupted,
        notes=([verdict.SIMULATED] if plan.cluster.simulated else []) + notes + list(plan.notes) + remarks,
        coverage=coverage,
        causes=causes(suspicions),
        leftovers=leftovers,
        nodes=nodes,
        checks=checks,
        measurements=[measurement for each in records for measurement in each.measurements],
        comparisons=tally.comparisons,
        waivers=waived.uses(),
        busy=busy,
    )


def coverage_of(
    nodes: list[NodeResult], checks: list[CheckResult], busy: list[BusyGpu], least: float, *, probed: bool
) -> Coverage:
    recent, excused = max_age.accepted(nodes, busy), waivers.excused_nodes(checks)
    return Coverage(
        gpus_found=sum(each.gpus_found for each in nodes),
        gpus_tested=sum(each.gpus_tested for each in nodes),
        gpus_recent=sum(recent.values()),
        gpus_waived=sum(each.gpus_found - each.gpus_tested for each in nodes if each.name in excused),
        min_coverage=least,
        probed=probed,
    )


def _vanished(plan: Plan, job: Job, tally: Tally) -> list[CheckResult]:
    """What a rerun cannot repeat has not healed. What the user deselects is another matter."""
    if not job.rerun or plan.selection or job.selected.markers or job.selected.keywords:
        return []
    repeated = {(each.check.id, node) for each in tally.records for node in (each.check.node, *each.check.stands_for)}
    return [
        CheckResult(id=check, node=node, outcome="untested", message="the node is gone, or no longer gets this check")
        for check, subjects in job.rerun.subjects.items()
        for node, others in subjects
        if not any((check, each) in repeated for each in (node, *others))
    ]
