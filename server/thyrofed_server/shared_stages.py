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

# The keys of a study that no stage depends on, or that its recipe, scope and strategy speak for.
_TOLD_OTHERWISE = {"name", "compare", "subgroups", "options", "training", "held_out", "strategy"}


@dataclass(frozen=True)
class SharedStages:
    """One folder serves one set of sites, with one set of data."""

    folder: Path
    study: Study

    def recall(
        self,
        stage: Stage,
        scope: str,
        kind: type[wire.Record],
        train: Callable[[], wire.Record],
        *,
        alone: bool,
    ) -> wire.Record:
        """`scope` names the arm and who is held out. One site that trains `alone` uses no strategy."""
        strategy = strategy_of(self.study, alone=alone)
        # A private run's noise is calibrated on all its stages together, and each is charged to it.
        # Under FedBN a part of the result is at the sites, for the run that trained it.
        if stage.recipe is None or self.study.privacy or strategy.personal:
            return train()
        start = {name: blob.digest for name, blob in stage.start.items()}
        rest = self.study.model_dump_json(exclude=_TOLD_OTHERWISE)
        key = make_id(stage.name, stage.recipe, stage.rounds, start, scope, repr(strategy), rest)
        path = self.folder / f"{key}.stage"
        self.folder.mkdir(parents=True, exist_ok=True)
        # Of runs that work side by side, one trains and the rest wait.
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                return wire.unpack(path.read_bytes(), [kind])
            end = train()
            write_atomically(path, wire.pack(end.model_copy(update={"weights": {}})))
            return end
