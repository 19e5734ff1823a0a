"""`auth-provider: oidc`, with a provider that takes each refresh token once."""

import base64
import json
import subprocess
import sys
from urllib.parse import parse_qsl

import pytest
import trustme
import yaml

from gpucert.kube.access import Access
from gpucert.kube.client import Api
from support.programs import call

from .servers import Handler, Server, serving


def jwt(name, expires=2**33):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": name, "exp": expires}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


class Provider(Handler):
    def do_GET(self):
        if self.path == "/.well-known/openid-configuration":
            self.reply(200, {"token_endpoint": self.server.endpoint or f"{self.server.url}/token"})
        else:
            self.reply(302, {}, Location="/.well-known/openid-configuration")

    def do_POST(self):
        form, server = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())), self.server
        if server.public:
            known = "Authorization" not in self.headers and form.get("client_id") == "kube"
        else:
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'kube:s3cret%2B').decode()}"
        if not known:
            return self.reply(401, {"error": "invalid_client"})
        if form["refresh_token"] != f"s3cret-{len(server.seen)}":
            return self.reply(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
        server.seen.append(form["refresh_token"])
        rotated = {} if server.public else {"refresh_token": f"s3cret-{len(server.seen)}"}
        return self.reply(200, {"access_token": "unused", "id_token": jwt(len(server.seen)), **rotated})


@pytest.fixture
def provider(mock):
    mock.server.accepts = jwt(1)
    with Server(Provider, serving(mock.authority, "127.0.0.1"), public=False, endpoint=None) as server:
        yield server


@pytest.fixture
def user(mock, provider):
    def with_changes(changes=None):
        config = {
            "idp-issuer-url": provider.url,
            "idp-certificate-authority-data": base64.b64encode(mock.authority.cert_pem.bytes()).decode(),
            "client-id": "kube",
            "client-secret": "s3cret+",
            "id-token": jwt(0, expires=1),
            "refresh-token": "s3cret-0",
            **(changes or {}),
        }
        return {"auth-provider": {"name": "oidc", "config": {key: value for key, value in config.items() if value}}}

    return with_changes


def saved(path):
    config = yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
    return config["id-token"], config["refresh-token"]


def test_refresh_is_saved_for_kubectl_and_nothing_else_changes(mock, user, tmp_path):
    mock.write(user())
    real = mock.kubeconfig.rename(tmp_path / "real")
    mock.kubeconfig.symlink_to(real)
    before = real.read_text() + 'extensions:\n- name: "y"\n  extension:\n    id: "089"\n    at: 2020-01-01T00:00:00Z\n'
    real.write_text(before)
    real.chmod(0o640)
    assert Api(Access.find(mock.kubeconfig)).get("/api")["object"] == "hello"
    after = before.replace(jwt(0, expires=1), f'"{jwt(1)}"').replace("s3cret-0", '"s3cret-1"')
    assert (real.read_text(), real.stat().st_mode & 0o777) == (after, 0o640)
    assert {each.name for each in tmp_path.iterdir()} == {"real", "kubeconfig"}
    assert "hello" in call("kubectl", "--kubeconfig", mock.kubeconfig, "get", "--raw", "/api")


def test_refresh_is_saved_in_the_file_that_has_the_user(mock, user, tmp_path, monkeypatch):
    mock.write(user())
    config = yaml.safe_load(mock.kubeconfig.read_text())
    (tmp_path / "users").write_text(json.dumps({"users": config.pop("users")}))
    mock.kubeconfig.write_text(before := yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", f"{mock.kubeconfig}:{tmp_path / 'users'}")
    Api(Access.find())
    assert (mock.kubeconfig.read_text(), saved(tmp_path / "users")) == (before, (jwt(1), "s3cret-1"))
    assert json.loads((tmp_path / "users").read_text())["users"][0]["name"] == "u"


def test_one_of_several_processes_refreshes(mock, provider, user):
    mock.write(user())
    script = """
import multiprocessing, sys
from gpucert.kube.access import Access
from gpucert.kube.client import Api
def ask(_):
    return Api(Access.find(sys.argv[1]), 0).get("/api")["object"]
print(*multiprocessing.get_context("fork").Pool(4).map(ask, range(4)))
"""
    command = [sys.executable, "-c", script, mock.kubeconfig]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["hello"] * 4
    assert provider.seen == ["s3cret-0"]


def test_refused_token_is_refreshed_once_for_all_clients(mock, provider, user, ask):
    one, other = mock.api(user({"id-token": jwt("revoked")})), Api(Access.find(mock.kubeconfig))
    assert provider.seen == []
    assert (ask(one), ask(other), provider.seen) == ("hello", "hello", ["s3cret-0"])


def test_public_client_whose_refresh_token_lasts(mock, provider, user):
    provider.public = True
    mock.api(user({"client-secret": None, "id-token": None, "idp-issuer-url": f"{provider.url}/moved/"}))
    assert saved(mock.kubeconfig) == (jwt(1), "s3cret-0")


def test_provider_that_the_system_trusts(mock, user, tmp_path, monkeypatch):
    mock.authority.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    mock.api(user({"idp-certificate-authority-data": None}))
    assert saved(mock.kubeconfig) == (jwt(1), "s3cret-1")


def test_unverified_discovery_page_directs_no_token(mock, provider, user, complaint, tmp_path, monkeypatch):
    mock.authority.cert_pem.write_to_path(tmp_path / "system.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "system.pem"))
    with Server(Provider, serving(trustme.CA(), "127.0.0.1"), endpoint=f"{provider.url}/token") as unknown:
        mock.write(user({"idp-issuer-url": unknown.url, "idp-certificate-authority-data": None}))
        code, line = complaint(mock.kubeconfig)
    assert (code, "certificate verify failed" in line, provider.seen) == (3, True, []), line


@pytest.mark.parametrize(
    ("changes", "endpoint", "said"),
    [
        ({"refresh-token": "s3cret-spent"}, None, "invalid_grant"),
        ({"refresh-token": None}, None, "no refresh-token"),
        ({}, "http://127.0.0.1:1/token", "not an https address"),
    ],
)
def test_failed_refresh(mock, provider, user, complaint, changes, endpoint, said):
    provider.endpoint = endpoint
    mock.write(user(changes))
    before = mock.kubeconfig.read_text()
    code, line = complaint(mock.kubeconfig)
    assert (code, said in line, "s3cret" in line, mock.kubeconfig.read_text()) == (3, True, False, before), line


@pytest.mark.parametrize("obstacle", ["locked", "read-only"])
def test_refresh_token_is_not_spent_where_the_next_cannot_be_saved(
    mock, provider, user, complaint, monkeypatch, obstacle
):
    mock.write(user())
    if obstacle == "locked":
        monkeypatch.setattr("gpucert.kube.stored.LOCK_SECONDS", 0)
        mock.kubeconfig.with_suffix(".lock").touch()
    else:
        monkeypatch.setattr("os.access", lambda *_: False)  # to root no file is read-only
    code, line = complaint(mock.kubeconfig)
    assert (code, obstacle in line, provider.seen) == (3, True, []), line
