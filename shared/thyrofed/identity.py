"""Members' long-lived Ed25519 keys, which sign the keys of each masked sum."""

import hashlib
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from thyrofed.errors import ThyrofedError
from thyrofed.files import write_atomically


def identity_key(state: Path) -> Ed25519PrivateKey:
    """The key in a site's state folder, made there on first use."""
    path = state / "identity.key"
    if not path.exists():
        pem = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_atomically(path, pem, private=True)
    key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ThyrofedError(f"{path} is not an Ed25519 key. Restore it from the site's backup.")
    return key


def public_identity(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def fingerprint(identity: str) -> str:
    """Short enough to be read out over the telephone."""
    return hashlib.sha256(bytes.fromhex(identity)).digest()[:16].hex("-", 2)
