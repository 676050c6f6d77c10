"""One site's side of one attempt at a masked sum. Its secrets live in memory only, so none is used twice."""

import json
import secrets
from collections.abc import Collection, Mapping
from functools import lru_cache

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from thyrofed.masking.encoding import Words
from thyrofed.masking.masks import SEED_BYTES, agree, apply_mask, derive, mask_key, threshold
from thyrofed.masking.sharing import SHARE_BYTES, split
from thyrofed.settings import Strict

_NONCE = bytes(12)  # each key seals one message


class MaskingError(Exception):
    """What the coordinator relayed is forged, out of order, or would expose a site."""


class PublicKeys(Strict):
    """In hex: one key for sealing shares, one for pairwise masks, and the identity key's signature."""

    sealing: str
    masking: str
    signature: str


@lru_cache(maxsize=1024)  # simulated sites would each check the same signatures; a failure is never kept
def _verify(identity: str, signature: str, signed: bytes) -> None:
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(identity)).verify(bytes.fromhex(signature), signed)


class Party:
    """Call `share`, `mask` and `reveal` once each, in that order."""

    def __init__(self, name: str, identity: Ed25519PrivateKey, members: Mapping[str, str], step: str) -> None:
        """`members` has the public identity key of every site that is asked, this one included."""
        self._name, self._members, self._step = name, members, step
        self._self_seed, self._key_seed = secrets.token_bytes(SEED_BYTES), secrets.token_bytes(SEED_BYTES)
        self._sealing, self._masking = X25519PrivateKey.generate(), mask_key(self._key_seed)
        sealing, masking = (k.public_key().public_bytes_raw().hex() for k in (self._sealing, self._masking))
        signature = identity.sign(self._signed(name, sealing, masking)).hex()
        self.keys = PublicKeys(sealing=sealing, masking=masking, signature=signature)
        self._phases = ["share", "mask", "reveal"]
        self._peers: dict[str, PublicKeys] = {}
        self._agreed: dict[str, bytes] = {}
        self._held: dict[str, bytes] = {}  # by owner: a share of its self seed, then one of its key seed

    def share(self, keys: Mapping[str, PublicKeys]) -> dict[str, str]:
        """Shares of this site's two seeds, sealed for each other site."""
        self._enter("share", keys, self._members)
        self._peers = {name: peer for name, peer in keys.items() if name != self._name}
        for name, peer in self._peers.items():
            try:
                _verify(self._members[name], peer.signature, self._signed(name, peer.sealing, peer.masking))
            except InvalidSignature:
                raise MaskingError(f"the keys of {name} do not bear its signature") from None
            self._agreed[name] = agree(self._sealing, peer.sealing)
        count = len(self._members)
        splits = (split(seed, threshold(count), count) for seed in (self._self_seed, self._key_seed))
        shares = {name: a + b for name, a, b in zip(sorted(self._members), *splits, strict=True)}
        self._held[self._name] = shares[self._name]
        return {
            name: self._seal(name, self._name).encrypt(_NONCE, shares[name], None).hex()
            for name in self._peers
        }

    def mask(self, words: Words, sealed: Mapping[str, str]) -> None:
        """Mask the words in place, against every site whose share for this one arrived."""
        self._enter("mask", [*sealed, self._name], [*self._peers, self._name])
        apply_mask(words, self._self_seed)
        for name, share in sealed.items():
            try:
                self._held[name] = self._seal(name, name).decrypt(_NONCE, bytes.fromhex(share), None)
            except InvalidTag:
                raise MaskingError(f"the share from {name} was altered") from None
            apply_mask(words, agree(self._masking, self._peers[name].masking), subtract=name < self._name)

    def reveal(self, survivors: Collection[str]) -> dict[str, str]:
        """For a survivor, the share of its self seed; for a dropout, that of its key seed. Never both."""
        self._enter("reveal", survivors, self._held)
        return {
            name: (held[:SHARE_BYTES] if name in survivors else held[SHARE_BYTES:]).hex()
            for name, held in self._held.items()
        }

    def _enter(self, phase: str, present: Collection[str], before: Collection[str]) -> None:
        if self._phases[:1] != [phase]:
            raise MaskingError(f"'{phase}' came out of order")
        del self._phases[0]
        if not {self._name} <= set(present) <= set(before):
            raise MaskingError("the list of sites has a stranger, or lacks this site")
        if len(set(present)) < threshold(len(self._members)):
            raise MaskingError("too few sites are left to hide one")

    def _signed(self, name: str, sealing: str, masking: str) -> bytes:
        return json.dumps(["thyrofed masking keys", self._step, name, sealing, masking]).encode()

    def _seal(self, peer: str, sender: str) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(derive(self._agreed[peer], f"share from {sender}"))
