"""The examples of the last release run unchanged."""

import shutil
from pathlib import Path

import yaml

from support import ROOT
from support.cli import gpucert
from surface.recorded import RELEASED

EXAMPLES = RELEASED / "examples"


def test_config_python_and_suite_pass(tmp_path):
    """The suite is laid over a copy of the package, as a wheel has it."""
    package = shutil.copytree(ROOT / "src/gpucert", tmp_path / "gpucert")
    for folder in ("suites", "fixtures", "manifests"):
        shutil.copytree(ROOT / folder, package / folder)
    shutil.copytree(EXAMPLES / "suite", package, dirs_exist_ok=True)
    (scenario := tmp_path / "scenario.yaml").write_text(yaml.safe_dump({"nodes": [{"name": "gpu", "gpus": 2}]}))

    run = gpucert(
        tmp_path,
        *("run", "--sandbox", "--scenario", scenario, "-m", "own or team or tools"),
        *("--config", EXAMPLES / "config/gpucert.yaml", "--checks", EXAMPLES / "python/test_team.py"),
        *("--checks", Path(__file__).with_name("live_objects.py")),
        env={"PYTHONPATH": str(tmp_path)},
    )

    assert run.code == 0, run
    examples = {"own.matmul", "own.full_pcie_width", "team.pair", "tools.smi"}
    assert run.having("passed") >= examples | {"own.attributes_on_a_node", "own.attributes_of_the_cluster"}
    measured = sorted((each["metric"], len(each["samples"])) for each in run.result["measurements"])
    assert measured == [("own.matmul.throughput", 5), ("own.matmul.throughput", 5), ("team.pair.bandwidth", 5)]
