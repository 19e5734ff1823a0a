"""A run from its options to its exit code, around the pytest session."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gpucert import __version__, target
from gpucert import config as settings
from gpucert.config.values import seconds
from gpucert.diagnosis.causes import causes
from gpucert.errors import BadUsage, GpucertError
from gpucert.inventory.discovery import Selection, discover
from gpucert.plugin.collection import Collection
from gpucert.plugin.judge import Judge
from gpucert.plugin.tally import Tally
from gpucert.probes import manifest
from gpucert.report import dry_run, folder, terminal, verdict
from gpucert.report.terminal import Screen
from gpucert.results import Coverage, RunResult
from gpucert.run import presence, setup, workspace
from gpucert.run.plan import Plan
from gpucert.run.stop import Stop
from gpucert.text import count, printable


def conduct(config: pytest.Config, run_pytest: Callable[[], int]) -> int:
    # pytest redirects the usual descriptor while an item runs, and progress must get past that.
    with os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as out:
        try:
            return _Run(config, Screen(out)).conduct(run_pytest)
        except GpucertError as error:
            print(f"gpucert: {printable(str(error))}", file=sys.stderr)
            return error.exit_code
        except KeyboardInterrupt:
            return verdict.INTERRUPTED


class _Run:
    def __init__(self, config: pytest.Config, screen: Screen) -> None:
        self._config, self._options, self._screen = config, config.option, screen
        self._started = time.time()
        self._signals = 0
        self._leftovers: list[str] = []

    def conduct(self, run_pytest: Callable[[], int]) -> int:
        options, say = self._options, self._screen.line
        target.validate(options)
        config = settings.load(options.gpucert_config)
        try:
            patience = seconds(options.wait)
        except ValueError as error:
            raise BadUsage(f"--wait: {error}") from None
        looking = options.dry_run or options.collectonly
        run_id = folder.new_run_id()
        signal.signal(signal.SIGTERM, signal.default_int_handler)

        with contextlib.ExitStack() as stack:
            run_folder = None if looking else stack.enter_context(folder.reserved(options.report_dir, run_id))
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpucert-")))
            access = stack.enter_context(target.opened(options, say))
            api = stack.enter_context(target.connected(access, config.timeouts.api))
            selection = Selection(tuple(dict.fromkeys(options.node)), options.nodes)
            cluster = discover(api, selection)
            plan = Plan(
                access=access,
                config=config,
                profile=options.profile,
                selection=selection,
                include_cordoned=options.include_cordoned,
                disruptive=options.disruptive,
                cluster=replace(cluster, simulated=cluster.simulated or options.sandbox),
                workspace=workspace.inspect(api, config, run_id, openshift=cluster.openshift),
                stop=Stop(scratch, time.time() + config.limits.duration if config.limits.duration else None),
                scratch=scratch,
                folder=run_folder,
                workers=self._workers(looking),
            )
            gpus = count(sum(node.cards for node in cluster.nodes.values()), "GPU")
            simulated = " (simulated)" if plan.cluster.simulated else ""
            say(f"{access.context or cluster.server}: {gpus}{simulated} on {count(len(cluster.nodes), 'node')}")
            if not run_folder:
                if not plan.workspace.unusable:
                    plan = replace(plan, taken=presence.rivals(api, cluster.nodes))
                tally, status = self._session(plan, run_pytest)
                if options.collectonly or tally.items is None:
                    return status
                return dry_run.show(self._screen, plan, tally.work, len(tally.items))

            stack.enter_context(self._catching_signals(plan.stop))
            with setup.occupied(api, plan, manifest.anchor, patience, say, self._leftovers) as plan:
                tally, status = self._session(plan, run_pytest)
                if tally.items is None or status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
                    return status
                if self._signals:  # whoever sent the signal may not wait for the clean-up
                    folder.write(run_folder, self._result(plan, tally))
                say(("Removing what the run created", "dim"))
            result = self._result(plan, tally)
            folder.write(run_folder, result)
            terminal.show(self._screen, result, run_folder)
            return verdict.exit_code(result) or (status if status == pytest.ExitCode.TESTS_FAILED else 0)

    def _workers(self, looking: bool) -> int:
        options = self._options
        if looking:
            options.numprocesses = 0
        elif isinstance(options.numprocesses, str):
            options.numprocesses = self._config.hook.pytest_xdist_auto_num_workers(config=self._config)
        if options.numprocesses:
            # A restarted worker would run its shard's probes a second time, beside the pods of the first.
            options.dist, options.maxworkerrestart = "loadgroup", "0"
        return int(options.numprocesses or 0)

    def _session(self, plan: Plan, run_pytest: Callable[[], int]) -> tuple[Tally, int]:
        collection, judge = Collection(plan, worker=False), Judge(plan)
        tally = Tally(plan, judge, self._screen if self._options.live else None)
        for plugin in (collection, judge, tally):
            self._config.pluginmanager.register(plugin)
        status = run_pytest()
        bad_expression = status == pytest.ExitCode.USAGE_ERROR and self._options.markexpr
        if bad_expression or (tally.items == [] and plan.cluster.nodes):
            raise BadUsage(f"no check is selected; the suites are: {', '.join(collection.suites)}")
        return tally, status

    @contextlib.contextmanager
    def _catching_signals(self, stop: Stop) -> Iterator[None]:
        """A signal only asks the probes to stop, so that the run ends the usual way: with a clean-up and a report."""

        def on_signal(*_: object) -> None:
            self._signals += 1
            stop.interrupt()
            if self._signals >= 3:
                os._exit(verdict.INTERRUPTED)
            with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
                os.write(
                    self._screen.console.file.fileno(), b"\nStopping and cleaning up. A third signal quits at once.\n"
                )

        numbers = [each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if not _ignored_hangup(each)]
        before = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _result(self, plan: Plan, tally: Tally) -> RunResult:
        nodes, records = tally.nodes, tally.records
        checks = [each.check for each in records]
        coverage = Coverage(
            gpus_found=sum(each.gpus_found for each in nodes),
            gpus_tested=sum(each.gpus_tested for each in nodes),
            min_coverage=plan.config.expect.min_coverage,
            probed=bool(tally.work),
        )
        remarks = list(dict.fromkeys(note for each in checks for note in each.notes))
        decision, notes = verdict.decide(checks, coverage, self._leftovers)
        return RunResult(
            run_id=plan.workspace.run_id,
            gpucert_version=__version__,
            started=datetime.fromtimestamp(int(self._started), UTC),
            seconds=round(time.time() - self._started, 1),
            server=plan.cluster.server,
            kubernetes_version=plan.cluster.version,
            profile=plan.profile,
            verdict="incomplete" if self._signals and decision == "pass" else decision,
            simulated=plan.cluster.simulated,
            interrupted=bool(self._signals),
            notes=([verdict.SIMULATED] if plan.cluster.simulated else []) + notes + list(plan.notes) + remarks,
            coverage=coverage,
            causes=causes(suspicion for each in records for suspicion in each.suspicions),
            leftovers=self._leftovers,
            nodes=nodes,
            checks=checks,
            measurements=[measurement for each in records for measurement in each.measurements],
        )


def _ignored_hangup(number: int) -> bool:
    """As under nohup."""
    return number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
