"""One run's line to its sites: who can be asked for a group of patients, and who must answer."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.federation import Stage, TooFewPatients
from thyrofed.masking.masks import threshold
from thyrofed.protocol import Ask, Close, Closed, Deliver, Delivered, Opened, Personal, Spent
from thyrofed.query import Query
from thyrofed.study import Study
from thyrofed_server.exchange import Exchange
from thyrofed_server.journal import Journal
from thyrofed_server.progress import Progress
from thyrofed_server.shared_stages import SharedStages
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
    personal: dict[str, Personal] = field(default_factory=dict)  # by digest; kept up by the trainings
    adapt_stage: Callable[[Stage], Stage] = lambda stage: stage
    shared: SharedStages | None = None

    def able(self, names: Collection[str], query: Query) -> tuple[str, ...]:
        groups = {
            name: x.annotated_groups if query.annotated else x.groups for name, x in self.opened.items()
        }
        return tuple(name for name in sorted(names) if query.group in groups[name])

    def sum_of(
        self, query: Query, position: str, names: Collection[str], absent: Collection[str] = (), **rest: Any
    ) -> Ask:
        sites = self.able(set(names) - set(absent), query)
        if len(sites) < min(2, len(names)):
            raise TooFewPatients(
                f"'{query.name}' needs {'two sites' if len(names) > 1 else 'a site'} with min_patients "
                f"{'annotated ' * query.annotated}patients or more in the group '{query.group}'; "
                f"{len(sites)} of {len(names)} have that."
            )
        mode = "masked" if self.study.masking and len(sites) > 1 else "clear"
        return self.ask(query, position=position, sites=sites, mode=mode, **rest)

    def ask(self, query: Query, **rest: Any) -> Ask:
        receipts = self.exchange.receipts.by_site
        return Ask.of(query, run=self.id, receipts=receipts, personal=self.personal, **rest)

    def quorum_of(self, sites: tuple[str, ...], absent: Collection[str] = ()) -> Attendance:
        """A site that missed the last round is not waited for again until it is back."""
        need = min(len(sites), max(self.study.quorum or len(sites), threshold(len(sites))))
        away = set(absent) - self.exchange.online() if absent else set()
        invited = tuple(name for name in sites if name not in away)
        return Attendance(invited if len(invited) >= need else sites, need, self.study.deadline_s)

    def close(self) -> dict[str, Spent]:
        """What a private run has cost each site."""
        quorum, requests = self.quorum_of(tuple(self.opened)), dict.fromkeys(self.opened, Close(run=self.id))
        replies = self.exchange.ask(requests, Closed, quorum.need, quorum.deadline_s)
        return {name: reply.spent for name, reply in replies if reply.spent}

    def deliver(self, out: Path) -> None:
        """Hand the finished model and report to the sites that are online."""
        paths = [out / name for name in ("report.html", "results.json", "results.csv")]
        paths += [*out.glob("model/**/model.json"), *out.glob("model/**/weights.safetensors")]
        files = {path.relative_to(out).as_posix(): Blob(np.fromfile(path, np.uint8)) for path in paths}
        requests = dict.fromkeys(self.exchange.online(), Deliver(run=self.id, files=files))
        reached = dict(self.exchange.ask(requests, Delivered, 1, self.study.deadline_s))
        for name in sorted(self.opened.keys() - reached.keys()):
            self.progress.say(
                f"{name} is away. Once it is back, `thyrofed server resume` sends it the model and report."
            )
