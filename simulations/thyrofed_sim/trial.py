"""What one run would cost, from timed trials of it on samples of the patients."""

import io
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from random import Random
from typing import get_args

from thyrofed.cases import Cohort, Split
from thyrofed.design import Rotation
from thyrofed.errors import InputError
from thyrofed.federation import Stage, Weights
from thyrofed.lasting import Shelf
from thyrofed.query import Query
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_server.journal import Journal
from thyrofed_sim.rehearsal import SimulatedSites
from thyrofed_sim.simulation import Simulator, conduct

ROUNDS = 2  # the first fills caches, and the second is like all the rest
GROWTH = 3  # from one sample to the next
FIRST_CASES = 60  # about, over all sites


@dataclass(frozen=True)
class Cost:
    seconds: float
    reusable_s: float  # the part that a following run with the same `options` is spared
    kept_bytes: float
    stage_bytes: float  # of stages that a plan keeps for its other runs
    working_bytes: float  # at the peak, at the coordinator and the sites


def cost_of(
    study: Study, simulator: Simulator, rotations: list[Rotation], allowed_s: float
) -> tuple[Cost, float]:
    """The cost, and the share of the cases on which the largest trial ran.

    Samples grow until they are the whole cohorts or the time is up. Then a line through the last two gives
    the cost at full size. With `held_out: each`, only the first rotation is tried.
    """
    first = study.model_copy(update={"held_out": rotations[0].held_out}) if len(rotations) > 1 else study
    cohorts = simulator.cohorts(system_for(study))
    whole = sum(len(cohort.cases) for cohort in cohorts.values())
    share, began = FIRST_CASES / max(whole, 1), time.perf_counter()
    points: list[tuple[int, Cost]] = []
    is_warm = False
    while True:
        sample = {n: _sample(c, share, simulator.sites[n].policy.min_patients) for n, c in cohorts.items()}
        cases = sum(len(cohort.cases) for cohort in sample.values())
        if not points or cases >= min(2 * points[-1][0], whole):
            trial_began = time.perf_counter()
            try:
                cost = _trial(first, simulator, sample)
            except InputError:  # a small sample may lack a class, or annotated cases
                if cases == whole:
                    raise
                share *= GROWTH
                continue
            if not is_warm:  # that one paid for imports and for loading networks
                is_warm = True
                if cases < whole or time.perf_counter() - trial_began < allowed_s:
                    began = time.perf_counter()
                    continue
            points.append((cases, cost))
            now = time.perf_counter()
            if cases == whole or (len(points) > 1 and now - began + 2 * (now - trial_began) > allowed_s):
                break
        share *= GROWTH
    cost, times = _at_size(points, whole), _work(study, rotations) / _work(study, rotations[:1])
    scaled = Cost(
        cost.reusable_s + (cost.seconds - cost.reusable_s) * times,
        cost.reusable_s,
        cost.kept_bytes * len(rotations),
        cost.stage_bytes * times,
        cost.working_bytes * times,
    )
    return scaled, points[-1][0] / max(whole, 1)


def _work(study: Study, rotations: list[Rotation]) -> int:
    """In passes over one site's patients."""
    together = sum(len(rotation.training) for rotation in rotations) * (1 + ("pooled" in study.compare))
    alone = len({name for rotation in rotations for name in rotation.training}) * ("local" in study.compare)
    return max(together + alone, 1)


def _at_size(points: list[tuple[int, Cost]], cases: int) -> Cost:
    large, last = points[-1]
    if large == cases:
        return last
    small, before = points[-2]
    beyond = (cases - large) / (large - small)
    return Cost(*(b + max(b - a, 0) * beyond for a, b in zip(astuple(before), astuple(last), strict=True)))


def _sample(cohort: Cohort, share: float, min_patients: int) -> Cohort:
    patients: dict[str, Split] = {}
    for split in get_args(Split):
        own = [patient for patient, side in cohort.patients.items() if side == split]
        Random(0).shuffle(own)
        patients |= dict.fromkeys(own[: max(round(len(own) * share), min_patients)], split)
    return replace(
        cohort, cases=[case for case in cohort.cases if case.patient in patients], patients=patients
    )


class _Stopwatch:
    """Cuts each stage short, and adds up what the rounds that were left out would have taken."""

    def __init__(self) -> None:
        self._left_out: list[list[float]] = []  # for each stage: how many, when its last began, and ended

    @property
    def left_out_s(self) -> float:
        return sum(rounds * max(ended - began, 0) for rounds, began, ended in self._left_out)

    def shortened(self, stage: Stage) -> Stage:
        record = [max(stage.rounds - ROUNDS, 0), 0.0, 0.0]
        self._left_out.append(record)

        def query(weights: Weights, number: int) -> Query:
            record[1] = time.perf_counter()
            return stage.query(weights, number)

        def validate(weights: Weights) -> float | None:
            score = stage.validate(weights)
            record[2] = time.perf_counter()
            return score

        return replace(stage, rounds=min(stage.rounds, ROUNDS), query=query, validate=validate)


@contextmanager
def throwaway_folder(simulator: Simulator) -> Iterator[Path]:
    """It will hold patients' ids, and so lies in a site's state folder."""
    state = next(iter(simulator.sites.values())).state
    state.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(prefix="dry-run-", dir=state) as folder:
        yield Path(folder)


def _trial(study: Study, simulator: Simulator, cohorts: Mapping[str, Cohort]) -> Cost:
    stopwatch, shelf = _Stopwatch(), Shelf()
    with throwaway_folder(simulator) as folder, _peak_bytes(folder) as peak:
        journal, began = Journal(folder / "run", study), time.perf_counter()
        sites = SimulatedSites(
            simulator.sites, cohorts, system_for(study), journal.manifest.run, throwaway=folder / "sites"
        )
        with shelf.lent(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            conduct(study, sites, journal, folder / "run", folder / "stages", stopwatch.shortened)
        seconds = time.perf_counter() - began + stopwatch.left_out_s
        kept, stages = _bytes_in(folder / "run"), _bytes_in(folder / "stages")
        working = max(peak[0], _bytes_in(folder)) - kept - stages
    return Cost(seconds, shelf.building_s, kept, stages, working)


@contextmanager
def _peak_bytes(folder: Path) -> Iterator[list[int]]:
    peak, stop = [0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.25):
            peak[0] = max(peak[0], _bytes_in(folder))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        stop.set()
        watcher.join()


def _bytes_in(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):  # the run is replacing files meanwhile
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size if path.is_file() else 0
    return total
