"""The site's total epsilon, remembered until the next charge, because working it out needs torch."""

import hashlib
from contextlib import suppress

from thyrofed.files import write_atomically
from thyrofed.settings import Strict
from thyrofed_client.ledger import Ledger
from thyrofed_client.site import Site


class _Known(Strict):
    format: int = 1
    charges: str  # a digest of them, and of delta
    epsilon: float


def epsilon_spent(site: Site, ledger: Ledger) -> float:
    """For showing. Whether a study fits the budget is always worked out from the ledger."""
    path, charges = site.state / "card.json", ledger.charges()
    digest = hashlib.sha256(repr((charges, site.policy.delta)).encode()).hexdigest()
    with suppress(OSError, ValueError):
        if (known := _Known.model_validate_json(path.read_bytes())).charges == digest:
            return known.epsilon
    known = _Known(charges=digest, epsilon=ledger.epsilon(site.policy.delta))
    if charges:
        write_atomically(path, known.model_dump_json(), private=True)
    return known.epsilon
