"""A credential that ends in mid-run is replaced."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from gpucert.kube.client import ApiError

from .servers import serving

VERSION = "client.authentication.k8s.io/v1"


class Plugin:
    """A credential plugin that prints what it was last given."""

    def __init__(self, folder):
        self._output, self._calls = folder / "credential", folder / "calls"
        script = f"printf x >> '{self._calls}'; cat '{self._output}'"
        self.user = {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script]}}

    def give(self, **status):
        self._output.write_text(json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))

    def certify(self, authority, name, **status):
        leaf = authority.issue_cert("client.invalid", common_name=name)
        certificate, key = leaf.cert_chain_pems[0].bytes().decode(), leaf.private_key_pem.bytes().decode()
        self.give(clientCertificateData=certificate, clientKeyData=key, **status)

    def break_down(self):
        self._output.unlink()

    @property
    def calls(self):
        return len(self._calls.read_text())


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.mark.parametrize("kind", ["token", "tokenFile", "client-certificate", "exec-token", "exec-certificate"])
def test_refused_credential_is_renewed(mock, plugin, ask, tmp_path, kind):
    def issue(name):
        if kind == "token":
            mock.write({"token": name})
            return {"token": name}
        if kind == "tokenFile":
            (tmp_path / "token").write_text(f"{name}\n")
            return {"token": "overruled", "tokenFile": "token"}
        if kind == "client-certificate":
            leaf = mock.authority.issue_cert("client.invalid", common_name=name)
            leaf.private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
            return {"client-certificate": "me.pem", "client-key": "me.pem"}
        plugin.give(token=name) if kind == "exec-token" else plugin.certify(mock.authority, name)
        return plugin.user

    api = mock.api(issue("first"))
    assert ask(api) == "hello"
    issue("second")
    mock.server.accepts = "second"
    assert [ask(api), ask(api.urgently())] == ["hello"] * 2
    assert mock.callers == ["first", "first", "second", "second"]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
def test_certificate_refused_in_the_handshake_is_renewed(mock, plugin, ask, version):
    mock.server.tls = serving(mock.authority, "127.0.0.1", clients=mock.authority, verify=ssl.CERT_REQUIRED)
    mock.server.tls.maximum_version = version
    plugin.certify(trustme.CA(), "outdated")
    api = mock.api(plugin.user)
    plugin.certify(mock.authority, "first")
    assert ask(api) == "hello"


def test_expired_certificate_is_renewed_before_it_is_refused(mock, plugin, ask):
    plugin.certify(mock.authority, "expired", expirationTimestamp="2020-01-01T00:00:00Z")
    api = mock.api(plugin.user)
    plugin.certify(mock.authority, "first")
    assert (ask(api), mock.callers) == ("hello", ["first"])


def test_one_renewal_serves_every_refused_thread(mock, plugin):
    plugin.give(token="revoked")
    api = mock.api(plugin.user)
    plugin.give(token="first")
    with ThreadPoolExecutor(10) as pool:
        assert {each["object"] for each in pool.map(api.get, ["/api"] * 10)} == {"hello"}
    assert plugin.calls == 2


def test_same_credential_is_not_sent_twice(mock, plugin, ask, monkeypatch):
    monkeypatch.setattr("gpucert.kube.access.REFRESH_SECONDS", 3600)
    plugin.give(token="revoked")
    api = mock.api(plugin.user)
    for _ in range(3):
        with pytest.raises(ApiError) as error:
            ask(api)
        assert error.value.status == 401
    assert (plugin.calls, len(mock.callers)) == (2, 3)


def test_failed_renewal_keeps_what_still_works_and_then_says_why(mock, plugin, ask):
    plugin.give(token="first", expirationTimestamp="2020-01-01T00:00:00Z")
    api = mock.api(plugin.user)
    plugin.break_down()
    assert ask(api) == "hello"
    mock.server.accepts = "second"
    with pytest.raises(ApiError, match=r"credential plugin.*returned 1"):
        ask(api)


@pytest.mark.parametrize(
    ("user", "cluster"), [({}, {"server": "https://127.0.0.1:1"}), ({"as": "other"}, {})], ids=["server", "as"]
)
def test_context_that_has_come_to_mean_something_else_is_not_followed(mock, user, cluster):
    api = mock.api({"token": "revoked"})
    mock.write({"token": "first", **user}, cluster)
    with pytest.raises(ApiError, match="now names another"):
        api.get("/api")
    assert mock.callers == ["revoked"]


def test_broken_plugin(mock, plugin, complaint):
    mock.write(plugin.user)
    code, line = complaint(mock.kubeconfig)
    assert (code, "credential plugin" in line, "No such file" in line, mock.callers) == (3, True, True, []), line


def test_broken_plugin_beside_a_certificate(mock, plugin, tmp_path):
    leaf = mock.authority.issue_cert("client.invalid", common_name="first")
    leaf.private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
    api = mock.api(plugin.user | {"client-certificate": "me.pem", "client-key": "me.pem"})
    assert api.get("/api")["object"] == "hello"


def test_token_that_fits_no_header(mock, complaint):
    mock.write({"token": "s3cret\nmore"})
    code, line = complaint(mock.kubeconfig)
    assert (code, "s3cret" in line, mock.callers) == (3, False, []), line
