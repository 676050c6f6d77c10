"""The consortium's own certificate authority. Sites trust it and no other."""

import logging
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from thyrofed.errors import ThyrofedError
from thyrofed.invitation import Coordinator, ip_address, private_pem

AUTHORITY_LIFE = timedelta(days=20 * 365)
SERVER_LIFE = timedelta(days=90)
_WARN_AHEAD = timedelta(days=365)
_SLOW_CLOCKS = timedelta(days=2)  # a certificate made just now must suit a site whose clock is behind


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta, *, signs_others: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_others,
        crl_sign=signs_others,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _SLOW_CLOCKS)
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(signs_others, 0 if signs_others else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def new_authority() -> tuple[bytes, str]:
    """A private key and its self-signed certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP384R1())
    name = _name(f"thyrofed consortium {secrets.token_hex(4)}")
    draft = _draft(name, key, AUTHORITY_LIFE, signs_others=True).issuer_name(name)
    return private_pem(key), draft.sign(key, hashes.SHA384()).public_bytes(
        serialization.Encoding.PEM
    ).decode()


def server_credentials(coordinator: Coordinator, authority_key: bytes) -> bytes:
    """A fresh private key and certificate for the coordinator's host, as one PEM file."""
    authority = x509.load_pem_x509_certificate(coordinator.authority.encode())
    try:
        signer = serialization.load_pem_private_key(authority_key, password=None)
    except ValueError:
        signer = None
    if not isinstance(signer, ec.EllipticCurvePrivateKey) or signer.public_key() != authority.public_key():
        raise ThyrofedError("authority.key is not this consortium's key. Restore it from a backup.")
    left = authority.not_valid_after_utc - datetime.now(UTC)
    if left < _WARN_AHEAD:
        logging.getLogger("thyrofed").warning(
            "The certificate authority expires in %d days. Invite the sites to a new consortium.",
            left.days,
        )
    key = ec.generate_private_key(ec.SECP256R1())
    address = ip_address(coordinator.host)
    host = x509.IPAddress(address) if address else x509.DNSName(coordinator.host)
    certificate = (
        _draft(_name("thyrofed coordinator"), key, min(SERVER_LIFE, left), signs_others=False)
        .issuer_name(authority.subject)
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        .sign(signer, hashes.SHA384())
    )
    return private_pem(key) + certificate.public_bytes(serialization.Encoding.PEM)
