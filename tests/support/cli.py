"""Running gpucert as its users do: a process, an exit code and files."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml

from support.forked import Forked

GPUCERT = (sys.executable, "-P", "-m", "gpucert")
CORE = "inventory or driver or cuda or scheduling"
PLATFORM = "inventory or driver or cuda or operator or runtime or sharing or dra or metrics"


@dataclass
class Ended:
    code: int
    output: str
    cwd: Path

    def __repr__(self):
        return f"exit {self.code}:\n{self.output}"

    @property
    def folder(self):
        return (self.cwd / "reports/latest").resolve()

    @cached_property
    def result(self):
        assert (self.folder / "result.json").exists(), self.output
        return json.loads((self.folder / "result.json").read_text())

    def check(self, check_id, node=None):
        (found,) = (each for each in self.result["checks"] if each["id"] == check_id and node in (None, each["node"]))
        return found

    def having(self, outcome, node=None):
        """The ids of the checks with this outcome."""
        return {
            each["id"] for each in self.result["checks"] if each["outcome"] == outcome and node in (None, each["node"])
        }

    def causes(self, node=None):
        return [each for each in self.result["causes"] if node is None or node in each["nodes"]]

    @property
    def coverage(self):
        return self.result["coverage"]["gpus_tested"], self.result["coverage"]["gpus_found"]

    def everything_written(self):
        files = [each for each in (self.cwd / "reports").rglob("*") if each.is_file()]
        return self.output + "".join(each.read_text(errors="replace") for each in files)


class Running:
    def __init__(self, folder, *words, config=None, env=None, program=None, cwd=None):
        """With a `program`, such as GPUCERT, or an `env`, it is a new interpreter. Otherwise it is forked."""
        forked = not (program or env)
        self.cwd = cwd or Path(tempfile.mkdtemp(dir=folder))
        if config is not None:
            (self.cwd / "gpucert.yaml").write_text(yaml.safe_dump(config))
        self._log = Path(tempfile.mkdtemp(dir=folder)) / "output"
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("PYTEST_", "KUBERNETES_", "PYTHONDONTWRITEBYTECODE"))
        }
        # Never the kubeconfig of whoever runs the tests.
        env = {**inherited, "KUBECONFIG": str(self.cwd / "no-kubeconfig"), **(env or {})}
        words = list(map(str, words))
        with self._log.open("w") as log:
            if forked:
                self.process = Forked(words, self.cwd, env, self._log)
            else:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                self.process = subprocess.Popen(
                    [*(program or GPUCERT), *words], cwd=self.cwd, env=env, start_new_session=True, **streams
                )

    @property
    def output(self):
        return self._log.read_text()

    def end(self, timeout=400):
        try:
            code = self.process.wait(timeout)
        finally:
            self.process.kill()
        assert "Traceback" not in self.output, self.output
        return Ended(code, self.output, self.cwd)


def gpucert(folder, *words, **options):
    """Run a command to its end, in a new folder under `folder` unless `cwd` names one."""
    return Running(folder, *words, **options).end()
