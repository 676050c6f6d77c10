"""Masks and the keys that they grow from. Every seed is drawn for one attempt at one sum."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from thyrofed.masking.encoding import Words

SEED_BYTES = 16  # X25519's own strength
_ZEROS = memoryview(bytes(2**18))  # small enough to stay in the processor's cache


def threshold(sites: int) -> int:
    """How many must take part: two or more, and most, so that any two such groups have a site in common."""
    return max(2, sites // 2 + 1)


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=f"thyrofed {purpose}".encode()).derive(secret)


def mask_key(seed: bytes) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(derive(seed, "mask key"))


def agree(own: X25519PrivateKey, other: str) -> bytes:
    return own.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(other)))


def apply_mask(words: Words, seed: bytes, *, subtract: bool = False) -> None:
    """Add the seed's AES-CTR key stream to the words, in place and modulo their size."""
    stream = Cipher(algorithms.AES(derive(seed, "mask")), modes.CTR(bytes(16))).encryptor()
    combine = np.subtract if subtract else np.add
    for part in words:
        # With a copy, the mask would go onto that and the words would leave bare. numpy raises instead.
        flat, stride = part.reshape(-1, copy=False), len(_ZEROS) // part.itemsize
        for start in range(0, flat.size, stride):
            piece = flat[start : start + stride]
            combine(piece, np.frombuffer(stream.update(_ZEROS[: piece.nbytes]), part.dtype), out=piece)
