"""How a hospital joins: the invitation that the coordinator hands over, and the site's request to enrol."""

import ipaddress
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints

from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.identity import fingerprint
from thyrofed.settings import Strict, checked, read_yaml
from thyrofed.study import Name


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host(given: str) -> str:
    host = given.strip().strip("[]").rstrip(".").lower()
    if address := ip_address(host):
        if address.is_unspecified:
            raise ValueError(f"sites cannot dial {host}: give this machine's name or address as they know it")
        return str(address)
    if not re.fullmatch(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?", host):
        raise ValueError(
            f"'{given}' is not a host name or an IP address: write it like fed.example.org, "
            "without https:// or a port"
        )
    return host


def _certificate(pem: str) -> str:
    try:
        x509.load_pem_x509_certificate(pem.encode())
    except ValueError:
        raise ValueError("the certificate is damaged. Ask for the file again, as an attachment") from None
    return pem


def public_pem(key: ec.EllipticCurvePublicKey) -> str:
    """A node's public key in the one form by which Flower knows it."""
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _node_key(pem: str) -> str:
    key = serialization.load_pem_public_key(pem.encode())
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)):
        raise ValueError("a node's key must be on the curve P-384")
    return public_pem(key)


def _known_format(number: int) -> int:
    if number > 1:
        raise ValueError("this file was written by a newer thyrofed. Upgrade to open it")
    return number


Hex32 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Format1 = Annotated[int, Field(ge=1), AfterValidator(_known_format)]


class Coordinator(Strict):
    """Where sites dial, and the one certificate authority that they trust there."""

    host: Annotated[str, AfterValidator(_host)]
    port: int = Field(ge=1, le=65535)
    authority: Annotated[str, AfterValidator(_certificate)]

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def fingerprint(self) -> str:
        certificate = x509.load_pem_x509_certificate(self.authority.encode())
        return fingerprint(certificate.fingerprint(hashes.SHA256()).hex())


class Invitation(Strict):
    kind: Literal["thyrofed invitation"] = "thyrofed invitation"
    format: Format1 = 1
    site: Name
    expires: AwareDatetime
    token: Hex32
    coordinator: Coordinator

    def write(self, path: Path) -> None:
        heading = (
            f"# Lets one site join as '{self.site}', once. Until then, keep it as you would a password.\n"
            "# At the hospital: thyrofed site join SITE.yaml THIS_FILE\n"
        )
        content = yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        write_atomically(path, heading + content, private=True)


def read_invitation(path: Path) -> Invitation:
    content = read_yaml(path)
    if content.get("kind") != "thyrofed invitation":
        raise InputError(f"{path} is not an invitation. Give the file that `thyrofed server invite` wrote.")
    return checked(Invitation, content, path)


class Enrolment(Strict):
    """What `site join` sends: the invitation's secret and the public halves of the site's two keys."""

    site: Name
    token: Hex32
    node_key: Annotated[str, AfterValidator(_node_key)]
    identity: Hex32


def minute(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
