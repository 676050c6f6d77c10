"""Adding up the sites' answers to one step, as they arrive, masked or not."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from thyrofed.errors import ThyrofedError
from thyrofed.masking.encoding import Words
from thyrofed.masking.masks import threshold
from thyrofed.masking.sharing import SHARE_BYTES
from thyrofed.masking.unmask import unmask
from thyrofed.protocol import Advertised, Ask, Collect, Contribution, Reveal, Share, Shares
from thyrofed_server.exchange import Exchange, SiteRestarted

REVEAL_GRACE_S = 5.0


@dataclass(frozen=True)
class Attendance:
    """Whom to ask, how many of them must answer, and how long to wait for the others then."""

    invited: tuple[str, ...]
    need: int
    deadline_s: float = 0.0

    @classmethod
    def of_all(cls, sites: tuple[str, ...]) -> "Attendance":
        return cls(sites, len(sites))


def add_up(exchange: Exchange, ask: Ask, attendance: Attendance) -> tuple[Words, tuple[str, ...]]:
    """The total, and the sites that are in it."""
    if ask.mode == "clear":
        requests = dict.fromkeys(attendance.invited, ask)
        return _running_sum(exchange.ask(requests, Contribution, attendance.need, attendance.deadline_s))
    while True:
        with suppress(SiteRestarted):
            return _masked_sum(exchange, ask, attendance)


def _masked_sum(exchange: Exchange, ask: Ask, attendance: Attendance) -> tuple[Words, tuple[str, ...]]:
    patience = attendance.need, attendance.deadline_s
    adverts = dict(exchange.ask(dict.fromkeys(attendance.invited, ask), Advertised, *patience))
    for name, advert in adverts.items():
        if not set(advert.survivors) <= set(ask.sites):
            raise unreadable(name)
    # After a crash, the sites may have unmasked this step already. They will do so for the same set only.
    earlier = Counter(advert.survivors for advert in adverts.values() if advert.survivors)
    for bound, _ in earlier.most_common(1):
        if set(bound) != adverts.keys() or attendance.need < len(bound):
            return _masked_sum(exchange, ask, Attendance.of_all(bound))
    keys = {name: advert.keys for name, advert in adverts.items()}

    shares = {name: Share(run=ask.run, key=own.masking, keys=keys) for name, own in keys.items()}
    sealed = _whole(exchange.ask(shares, Shares, *patience), keys, "([0-9a-f]{2})+")
    keys = {name: keys[name] for name in sealed}

    collects = {
        name: Collect(run=ask.run, key=own.masking, sealed={n: sealed[n][name] for n in keys if n != name})
        for name, own in keys.items()
    }
    total, survivors = _running_sum(exchange.ask(collects, Contribution, *patience))

    reveals = {name: Reveal(run=ask.run, key=keys[name].masking, survivors=survivors) for name in survivors}
    grace = min(REVEAL_GRACE_S, attendance.deadline_s or REVEAL_GRACE_S)
    revealed = exchange.ask(reveals, Shares, threshold(len(ask.sites)), grace)
    opened = _whole(revealed, keys, f"[0-9a-f]{{{2 * SHARE_BYTES}}}", own=True)
    try:
        unmask(total, ask.sites, keys, survivors, opened)
    except ValueError as error:
        raise ThyrofedError(f"The total for {ask.position} cannot be unmasked: {error}.") from None
    return total, survivors


def unreadable(name: str) -> ThyrofedError:
    return ThyrofedError(f"The site {name} sent a reply that cannot be read.")


def _whole(
    replies: Iterable[tuple[str, Shares]], names: Collection[str], pattern: str, *, own: bool = False
) -> dict[str, dict[str, str]]:
    """Each site's shares, if it has one of that form for each of the others, and maybe for itself."""
    shares = {name: reply.shares for name, reply in replies}
    for name, given in shares.items():
        if not all(re.fullmatch(pattern, given.get(each, "")) for each in names if own or each != name):
            raise unreadable(name)
    return shares


def _running_sum(contributions: Iterable[tuple[str, Contribution]]) -> tuple[Words, tuple[str, ...]]:
    total: Words = []
    sites: list[str] = []
    for name, contribution in contributions:
        words = [blob.array for blob in contribution.words]
        layout = [(part.dtype, part.shape) for part in words]
        if not words or any(dtype.kind != "u" for dtype, _ in layout):
            raise ThyrofedError(f"The site {name} sent an answer in the wrong number format.")
        if not sites:
            total = words
        elif layout != [(part.dtype, part.shape) for part in total]:
            raise ThyrofedError(f"The sites {sites[0]} and {name} sent answers of different lengths.")
        else:
            for so_far, part in zip(total, words, strict=True):
                so_far += part
        sites.append(name)
    return total, tuple(sorted(sites))
