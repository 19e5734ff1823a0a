"""One clear message, and exit 3 or 4."""

import socket

import pytest
import yaml

from gpucert import config
from gpucert.cli import main
from gpucert.common.errors import BadUsage
from gpucert.config.values import driver_specifier
from gpucert.kube.access import Access
from gpucert.sandbox.faults import FAULTS
from support import ROOT
from support.cli import gpucert


def loaded(tmp_path, text, encoding="utf-8"):
    (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
    return config.load(tmp_path / "my.yaml")


def kubeconfig(path, name="one", server="https://127.0.0.1:1", user=None):
    document = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [user or {"name": name, "user": {"token": "s3cret"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.write_text(yaml.safe_dump(document))
    return path


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("expect: {gpu_node: 4}", "my.yaml: unknown key 'expect.gpu_node'; did you mean 'gpu_nodes'?"),
        ("namspace: x", "unknown key 'namspace'; did you mean 'namespace'?"),
        ("tolerations: [{efect: NoSchedule}]", "did you mean 'effect'?"),
        ("expect: {gpus: many}", "expect.gpus: 'many' is neither a count"),
        ("expect: {driver: newest}", "not a version rule"),
        ("expect: {min_coverage: 0}", "expect.min_coverage"),
        ("timeouts: {pull: soon}", "not a duration"),
        ("mirror: a\nmirror: b", "line 2: not valid YAML: the key 'mirror' is repeated"),
        ("expect:\n\tgpus: 1", "line 2: not valid YAML"),
        ("- a list", "the file must hold keys with values"),
        ("patches: {pod: {spec: {priorityClassName: high}}}", "keeps probes safe"),
        ("pull_secrets: {names: [login]}", "pull_secrets.namespace"),
        ("a: &a [*a, *a]", "aliases"),
    ],
)
def test_bad_config(tmp_path, text, said):
    with pytest.raises(BadUsage) as error:
        loaded(tmp_path, text)
    assert said in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_as_people_save_it(tmp_path, encoding):
    read = loaded(tmp_path, "# café\r\nexpect:\r\n  driver: 570.10\r\n  min_coverage: 0.9\r\nlimits:\r\n", encoding)
    assert (read.expect.driver, read.expect.min_coverage) == ("570.10", 0.9)
    assert [each in driver_specifier(read.expect.driver) for each in ("570.10.01", "570.1", "570.100")] == [
        True,
        False,
        False,
    ]


def test_commented_keys_of_a_new_config_are_valid(tmp_path):
    lines = (ROOT / "manifests/gpucert.yaml").read_text().splitlines()
    keys = [
        line[2:] for line in lines if line[2:3].isspace() or line[2:].partition(":")[0] in config.Config.model_fields
    ]
    assert loaded(tmp_path, "\n".join(keys)).limits.gpus


def test_images_follow_the_mirror(tmp_path, capsys):
    loaded(tmp_path, "mirror: registry.example.com/m/")
    assert main(["images", "--config", str(tmp_path / "my.yaml")]) == 0
    images = capsys.readouterr().out.split()
    assert "registry.example.com/m/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04" in images
    assert all(each.startswith("registry.example.com/m/") for each in images)


def test_faults_are_listed(capsys):
    assert main(["sandbox", "faults"]) == 0
    assert FAULTS.keys() <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ([], 3, "no kubeconfig at"),
        (["--sandbox", "--fault", "ecc-error"], 4, "unknown fault 'ecc-error'; did you mean 'ecc-errors'?"),
        (["--sandbox", "--scenario", "defualt"], 4, "did you mean 'default'?"),
        (["--fault", "ecc-errors"], 4, "add --sandbox"),
        (["--sandbox", "--context", "prod"], 4, "name different clusters"),
        (["--config", "absent.yaml"], 4, "absent.yaml: No such file"),
        (["--wait", "a while"], 4, "not a duration"),
        (["--disruptive"], 4, "exactly one --node"),
        (["--sandbx"], 4, "--sandbx"),
    ],
    ids=str,
)
def test_bad_command(tmp_path, words, code, said):
    run = gpucert(tmp_path, "run", *words)
    assert (run.code, len(run.output.splitlines())) == (code, 1), run
    assert said in run.output


def test_unreachable_server_is_an_error_and_no_sandbox(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        run = gpucert(tmp_path, "run", "--kubeconfig", kubeconfig(tmp_path / "k", server=server))
    assert (run.code, len(run.output.splitlines())) == (3, 1), run
    assert f"cannot reach {server}" in run.output
    assert "refused" in run.output


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("token: s3cret", 'token: "s3cret'),
        lambda text: text.replace("  user:\n    token", "  token"),
    ],
    ids=["not-yaml", "misplaced-token"],
)
def test_broken_kubeconfig_keeps_its_token(tmp_path, capsys, monkeypatch, spoil):
    monkeypatch.chdir(tmp_path)
    path = kubeconfig(tmp_path / "k")
    path.write_text(spoil(path.read_text()))
    assert main(["cleanup", "--kubeconfig", str(path)]) == 3
    said = capsys.readouterr().err
    assert str(path) in said
    assert "s3cret" not in said


def test_first_kubeconfig_decides_the_context_as_for_kubectl(tmp_path, monkeypatch):
    files = [kubeconfig(tmp_path / name, name, f"https://{name}.example.com") for name in ("staging", "production")]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, files)))
    assert Access.find().configuration().host == "https://staging.example.com"
    assert Access.find(context="production").configuration().host == "https://production.example.com"
    with pytest.raises(BadUsage, match="did you mean 'production'"):
        Access.find(context="prodution").configuration()
