"""Stages that the runs of a sweep have in common, trained once."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from thyrofed import wire
from thyrofed.federation import Stage
from thyrofed.files import write_atomically
from thyrofed.protocol import make_id
from thyrofed.strategies import strategy_of
from thyrofed.study import Study


@dataclass(frozen=True)
class SharedStages:
    """One folder serves one set of sites, with one set of data."""

    folder: Path
    study: Study

    def recall(
        self, stage: Stage, scope: str, kind: type[wire.Record], train: Callable[[], wire.Record]
    ) -> wire.Record:
        """`scope` names the arm and who is held out."""
        # A private run's noise is calibrated on all its stages together, and each is charged to it.
        # Under FedBN a part of the result is at the sites, for the run that trained it.
        if stage.recipe is None or self.study.privacy or strategy_of(self.study).personal:
            return train()
        rest = self.study.model_dump_json(exclude={"name", "options", "training", "compare", "subgroups"})
        start = {name: blob.digest for name, blob in stage.start.items()}
        path = self.folder / f"{make_id(stage.name, stage.recipe, stage.rounds, start, scope, rest)}.stage"
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(
            path.with_suffix(".lock")
        ):  # of runs that work side by side, one trains and the rest wait
            if path.exists():
                return wire.unpack(path.read_bytes(), [kind])
            end = train()
            write_atomically(path, wire.pack(end.model_copy(update={"weights": {}})))
            return end
