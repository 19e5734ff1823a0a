"""One token serves hundreds of threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import yaml

from gpucert.kube import access
from gpucert.kube.access import Access

PLUGIN = """
import json, pathlib, sys
calls = pathlib.Path(sys.argv[1])
calls.write_text(calls.read_text() + "x")
status = {"token": calls.read_text(), "expirationTimestamp": "2020-01-01T00:00:00Z"}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def test_an_expired_token_is_renewed_once_for_all_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "REFRESH_SECONDS", 3600)
    (calls := tmp_path / "calls").touch()
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "u", "user": {"exec": plugin | {"args": ["-c", PLUGIN, str(calls)]}}}],
    }
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    configuration = Access.find(tmp_path / "kubeconfig").configuration()
    with ThreadPoolExecutor(20) as pool:
        tokens = set(pool.map(configuration.get_api_key_with_prefix, ["BearerToken"] * 100))
    assert (tokens, calls.read_text()) == ({"Bearer xx"}, "xx")
