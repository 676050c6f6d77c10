"""What a study would need, found without running it: the sites that can take part, trainings, time, disk."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from thyrofed.plan import Plan
from thyrofed.settings import Strict
from thyrofed.study import Study
from thyrofed_server.journal import Journal
from thyrofed_sim.candidates import Candidates
from thyrofed_sim.plan_folder import PlanFolder, is_finished, run_folder
from thyrofed_sim.roll_call import RollCall, SiteFacts, call_roll
from thyrofed_sim.simulation import Simulator, load_sites
from thyrofed_sim.trial import ROUNDS, cost_of

TRIALS_S = 30  # about, for all trials together


class Estimate(Strict):
    seconds: float
    disk_bytes: int  # kept at the end
    peak_disk_bytes: int
    free_disk_bytes: int
    method: str


class Needs(Strict):
    sites: tuple[SiteFacts, ...]
    problems: tuple[str, ...]  # each would stop a run
    runs: int
    finished_runs: int
    trainings: int  # of the runs that are left: one for each arm's model in each rotation
    estimate: Estimate | None = None


@dataclass(frozen=True)
class _Run:
    study: Study
    question: str
    finished: bool


class DryRun:
    """Like `site check`, it fills the sites' caches and stores their splits. It writes nothing else."""

    def __init__(self, wanted: Study | Plan, site_files: Sequence[Path], out: Path | None) -> None:
        self._simulator, self._out = Simulator(load_sites(site_files)), out
        self._is_plan, self._generations = isinstance(wanted, Plan), 1
        self._runs = self._runs_of(wanted) if isinstance(wanted, Plan) else [self._only_run(wanted)]
        self._left = [run for run in self._runs if not run.finished]
        # Settings of one question and one system read the same patients, but for options such as `input`.
        self._calls: dict[tuple[str, str], RollCall] = {}
        for run in self._runs:
            if (key := (run.question, run.study.system)) not in self._calls:
                self._calls[key] = call_roll(run.study, self._simulator)

    def needs(self) -> Needs:
        calls = self._calls.values()
        later = self._runs * (self._generations - 1)
        return Needs(
            sites=tuple(dict.fromkeys(site for call in calls for site in call.sites)),
            problems=tuple(dict.fromkeys(problem for call in calls for problem in call.problems)),
            runs=len(self._runs) * self._generations,
            finished_runs=len(self._runs) - len(self._left),
            trainings=sum(self._call(run).trainings(run.study) for run in [*self._left, *later]),
        )

    def estimate(self) -> Estimate:
        left = self._left + self._runs * (self._generations - 1)
        settings = [run for run in left if run.study.seed == left[0].study.seed]
        places = sorted({0, len(settings) // 2, len(settings) - 1}) if left else []
        tried = [
            cost_of(run.study, self._simulator, self._call(run).rotations, TRIALS_S / len(places))
            for run in (settings[place] for place in places)
        ]
        costs = [cost for cost, _ in tried]
        seconds = kept = 0.0
        if costs:
            kinds = [(run.study.system, run.study.options, run.study.sites) for run in left]
            warm = sum(before == now for before, now in pairwise(kinds))
            seconds = len(left) * fmean(c.seconds for c in costs) - warm * fmean(c.reusable_s for c in costs)
            kept = len(left) * fmean(c.kept_bytes + c.stage_bytes * self._is_plan for c in costs)
        out = (self._out or Path()).resolve()
        return Estimate(
            seconds=round(seconds, 1),
            disk_bytes=round(kept),
            peak_disk_bytes=round(kept + max((cost.working_bytes for cost in costs), default=0)),
            free_disk_bytes=shutil.disk_usage(next(p for p in (out, *out.parents) if p.exists())).free,
            method=_method([share for _, share in tried], len(settings)),
        )

    def _call(self, run: _Run) -> RollCall:
        return self._calls[run.question, run.study.system]

    def _only_run(self, study: Study) -> _Run:
        study = self._simulator.placed(study)
        if self._out and self._out.exists() and (self._out.is_file() or any(self._out.iterdir())):
            with Journal(self._out, study).opened():  # refuses the folder of anything else
                pass
        return _Run(study, "", self._out is not None and is_finished(self._out))

    def _runs_of(self, plan: Plan) -> list[_Run]:
        """Of a search only the first generation is known, and it stands for the others."""
        candidates, out = Candidates(plan, self._simulator), self._out
        first, self._generations = candidates.propose(0, {}), candidates.generations
        if out:
            folder = PlanFolder(out, plan, first[0].values, self._simulator)
            folder.refuse_other_files()
            folder.resume()
        return [
            _Run(study, each.setting.question, bool(out and is_finished(out / run_folder(study))))
            for each in first
            for study in candidates.runs_of(each)
        ]


def _method(shares: Sequence[float], settings: int) -> str:
    if not shares:
        return "Nothing is left to run."
    which = "The study was" if settings == 1 else f"{len(shares)} of the settings were"
    cases = "all cases" if min(shares) == 1 else f"samples of up to {max(shares):.0%} of the cases"
    return (
        f"{which} timed on this machine, with each training cut to {ROUNDS} rounds, on {cases}, "
        "and scaled up. Loading the sites' data, and stages that runs share, are not allowed for."
    )
