"""A server's certificate is accepted where kubectl accepts it, and nowhere else."""

import datetime
import sys
from types import SimpleNamespace

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from gpucert.kube.client import ApiError

from .servers import serving


def without_key_usage(authority):
    """The same authority, in a certificate that also has no key identifiers."""
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    name, now = x509.load_pem_x509_certificate(authority.cert_pem.bytes()).subject, datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    bare = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = bare.add_extension(x509.BasicConstraints(True, None), critical=True).sign(key, hashes.SHA256())
    return SimpleNamespace(cert_pem=trustme.Blob(signed.public_bytes(serialization.Encoding.PEM)))


def test_old_authority(mock, ask, monkeypatch):
    if sys.version_info < (3, 13):  # urllib3 is strict only from then on
        monkeypatch.setattr("urllib3.util.ssl_.sys", SimpleNamespace(version_info=(3, 13)))
    mock.authority = without_key_usage(mock.authority)
    assert ask(mock.api()) == "hello"


def test_intermediate_authority_is_enough(mock, ask):
    mock.authority = mock.authority.create_child_ca()
    mock.server.tls = serving(mock.authority, "127.0.0.1")
    assert ask(mock.api()) == "hello"


def test_server_name(mock, ask):
    mock.server.tls = serving(mock.authority, "kubernetes")
    with pytest.raises(ApiError, match="mismatch"):
        ask(mock.api())
    assert ask(mock.api(cluster={"tls-server-name": "kubernetes"})) == "hello"


def test_other_authority(mock, ask):
    mock.server.tls = serving(trustme.CA(), "127.0.0.1")
    with pytest.raises(ApiError, match="certificate verify failed"):
        ask(mock.api())
    assert mock.callers == []
    assert ask(mock.api(cluster={"insecure-skip-tls-verify": True})) == "hello"


def test_authority_that_is_no_certificate(mock, complaint):
    mock.write(cluster={"certificate-authority-data": "bm90aGluZw=="})
    code, line = complaint(mock.kubeconfig)
    assert (code, "certificate authority" in line) == (3, True), line
