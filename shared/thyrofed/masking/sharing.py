"""Shamir's secret sharing (1979) over a prime field.

A seed is the constant of a polynomial whose other coefficients are uniform, and the share at position x is
the polynomial's value there. Any `threshold` shares fix the polynomial; fewer fit every seed equally well.
"""

import secrets
from collections.abc import Mapping
from functools import lru_cache
from math import prod

from thyrofed.masking.masks import SEED_BYTES

PRIME = 2**255 - 19
SHARE_BYTES = 32


def split(seed: bytes, threshold: int, count: int) -> list[bytes]:
    """The shares at positions 1 to `count`."""
    coefficients = [*(secrets.randbelow(PRIME) for _ in range(threshold - 1)), int.from_bytes(seed)]
    shares = []
    for position in range(1, count + 1):
        value = 0
        for coefficient in coefficients:
            value = value * position + coefficient
        shares.append((value % PRIME).to_bytes(SHARE_BYTES))
    return shares


def combine(shares: Mapping[int, bytes]) -> bytes:
    """The seed, from shares by position. Unrelated shares give a far larger number, and are refused."""
    pairs = zip(_lagrange_weights(tuple(shares)), shares.values(), strict=True)
    value = sum(weight * int.from_bytes(share) for weight, share in pairs) % PRIME
    if value.bit_length() > 8 * SEED_BYTES:
        raise ValueError("the shares are not those of one seed")
    return value.to_bytes(SEED_BYTES)


@lru_cache(maxsize=1)  # the same sites hold the shares of every seed of a sum
def _lagrange_weights(positions: tuple[int, ...]) -> tuple[int, ...]:
    """What each value counts towards the polynomial's value at 0."""
    weights = []
    for own in positions:
        others = [other for other in positions if other != own]
        weights.append(prod(others) * pow(prod(other - own for other in others), -1, PRIME) % PRIME)
    return tuple(weights)
