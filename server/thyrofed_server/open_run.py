"""One run's line to its sites: who can be asked for a group of patients, and who must answer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from thyrofed.federation import TooFewPatients
from thyrofed.masking.masks import threshold
from thyrofed.protocol import Ask, Opened
from thyrofed.query import Group, Query
from thyrofed.study import Study
from thyrofed_server.exchange import Exchange
from thyrofed_server.journal import Journal
from thyrofed_server.progress import Progress
from thyrofed_server.sums import Attendance


@dataclass(frozen=True)
class OpenRun:
    id: str
    study: Study
    opened: Mapping[str, Opened]
    exchange: Exchange
    journal: Journal
    progress: Progress
    rows_at_hand: bool  # in a simulation without privacy

    def able(self, names: Collection[str], group: Group) -> tuple[str, ...]:
        return tuple(name for name in sorted(names) if group in self.opened[name].groups)

    def sum_of(
        self, query: Query, position: str, names: Collection[str], absent: Collection[str] = (), **rest: Any
    ) -> Ask:
        sites = self.able(set(names) - set(absent), query.group)
        if len(sites) < min(2, len(names)):
            raise TooFewPatients(
                f"'{query.name}' needs {'two sites' if len(names) > 1 else 'a site'} with min_patients "
                f"patients or more in the group '{query.group}'; {len(sites)} of {len(names)} have that."
            )
        mode = "masked" if self.study.masking and len(sites) > 1 else "clear"
        return self.ask(query, position=position, sites=sites, mode=mode, **rest)

    def ask(self, query: Query, **rest: Any) -> Ask:
        return Ask.of(query, run=self.id, receipts=self.exchange.receipts.by_site, **rest)

    def quorum_of(self, sites: tuple[str, ...], absent: Collection[str] = ()) -> Attendance:
        """A site that missed the last round is not waited for again until it is back."""
        need = min(len(sites), max(self.study.quorum or len(sites), threshold(len(sites))))
        away = set(absent) - self.exchange.online() if absent else set()
        invited = tuple(name for name in sites if name not in away)
        return Attendance(invited if len(invited) >= need else sites, need, self.study.deadline_s)
