import ipaddress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509 import verification

from thyrofed.errors import ThyrofedError
from thyrofed_server.consortium.authority import new_authority
from thyrofed_server.consortium.folder import create_consortium


@pytest.mark.parametrize(
    ("host", "subject"),
    [
        ("fed.example.org", x509.DNSName("fed.example.org")),
        ("[::1]", x509.IPAddress(ipaddress.ip_address("::1"))),
    ],
)
def test_renewed_certificates_pass_the_web_s_strict_rules_for_their_host_alone(tmp_path, host, subject):
    consortium = create_consortium(tmp_path, host, 443)
    trusted = verification.Store([x509.load_pem_x509_certificate(consortium.coordinator.authority.encode())])
    first, second = (
        x509.load_pem_x509_certificate(consortium.renew_certificate().read_bytes()) for _ in "12"
    )
    policy = verification.PolicyBuilder().store(trusted)
    assert first.public_key() != second.public_key()
    assert policy.build_server_verifier(subject).verify(second, [])[0] == second
    with pytest.raises(verification.VerificationError):
        policy.build_server_verifier(x509.DNSName("other.example.org")).verify(second, [])


def test_another_consortium_s_key_is_named_as_the_fault(lab):
    (lab.consortium.folder / "authority.key").write_bytes(new_authority()[0])
    with pytest.raises(ThyrofedError, match="not this consortium's key"):
        lab.consortium.renew_certificate()


def test_an_authority_in_its_last_year_is_warned_of(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("thyrofed_server.consortium.authority.AUTHORITY_LIFE", timedelta(days=20))
    renewed = create_consortium(tmp_path, "fed.example.org", 443).renew_certificate()
    assert "expires in 19 days" in caplog.text
    left = x509.load_pem_x509_certificate(renewed.read_bytes()).not_valid_after_utc - datetime.now(UTC)
    assert left.days == 19  # so that the sites warn too
