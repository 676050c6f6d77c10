"""Running another part's federated procedure on other cases, by exchanging its queries on their way out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from thyrofed.federation import Federation, Stage, Weights
from thyrofed.query import OwnAnswers, Query, Total


@dataclass(frozen=True)
class Relay:
    fed: Federation
    exchange: Callable[[Query], Query]

    @property
    def sites(self) -> Mapping[str, int]:
        return self.fed.sites

    @property
    def min_patients(self) -> int:
        return self.fed.min_patients

    @property
    def may_hold_rows(self) -> bool:
        return False

    def sum(self, query: Query) -> Total:
        return self.fed.sum(self.exchange(query))

    def each(self, query: Query) -> OwnAnswers:
        return self.fed.each(self.exchange(query))

    def train(self, stage: Stage) -> Weights:
        return self.fed.train(stage)

    def progress(self, activity: str, done: int, total: int) -> None:
        self.fed.progress(activity, done, total)
