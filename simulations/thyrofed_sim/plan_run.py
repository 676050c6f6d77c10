"""Carrying out a study file, be it one run or a plan of several, on either engine."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.plan import Plan, in_words
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_server.plans.report import publish_plan
from thyrofed_server.plans.results import PlanResults, RunRecord
from thyrofed_server.plans.selection import Tally
from thyrofed_server.plans.terminal import print_plan
from thyrofed_server.progress import duration
from thyrofed_server.report import print_results
from thyrofed_server.results import Results, load_results
from thyrofed_sim.candidates import Candidate, Candidates
from thyrofed_sim.engine import Engine, Task, Worker
from thyrofed_sim.plan_folder import ID_LETTERS, PlanFolder, is_finished, run_folder, setting_id
from thyrofed_sim.ray_engine import Cluster
from thyrofed_sim.simulation import Simulator, load_sites


def carry_out(
    wanted: Study | Plan, site_files: Sequence[Path], out: Path, cluster: Cluster | None = None
) -> Results | PlanResults:
    """Run or resume, write the report, and print its summary."""
    simulator = Simulator(load_sites(site_files))
    if isinstance(wanted, Plan):
        results = _PlanRun(wanted, simulator, out).run(cluster)
        print_plan(results, out)
        return results
    if not cluster:
        simulator.run(wanted, out)
        return load_results(out)
    study = simulator.placed(wanted)
    with cluster.engine(simulator.sites) as engine:
        inputs = {name: simulator.inputs(name, system_for(study).modality) for name in study.sites}
        for _, failure in engine([Task(study, out.resolve(), study.name, inputs)]):
            if failure:
                raise failure
    print_results(load_results(out))
    print(f"Report: {out / 'report.html'}")
    return load_results(out)


class _PlanRun:
    def __init__(self, plan: Plan, simulator: Simulator, out: Path) -> None:
        self._simulator, self._out = simulator, out
        self._candidates, self._tally = Candidates(plan, simulator), Tally()
        self._plan = self._candidates.plan
        self._first = self._candidates.propose(0, {})
        self._folder = PlanFolder(out, plan, self._first[0].values, simulator)
        self._total = self._plan.runs if plan.searched else len(self._first) * len(plan.seeds)
        self._began, self._computed = time.monotonic(), 0

    def run(self, cluster: Cluster | None) -> PlanResults:
        with self._engine(cluster) as engine, self._folder.opened():
            self._run_all(self._first, engine)
            for generation in range(1, self._candidates.generations):
                self._run_all(self._candidates.propose(generation, self._tally.fitness()), engine)
            if not self._tally.has_results:
                raise ThyrofedError(f"Every run failed. The first: {self._tally.runs[0].error}")
            settings = [candidate.setting for candidate in self._candidates.tried.values()]
            results = self._tally.results(self._plan, settings, self._out)
            self._write_chosen(results)
            publish_plan(results, self._out)
        return results

    @contextmanager
    def _engine(self, cluster: Cluster | None) -> Iterator[Engine]:
        if cluster:
            with cluster.engine(self._simulator.sites) as engine:
                yield engine
        else:
            yield Worker(self._simulator).run_all

    def _run_all(self, candidates: Sequence[Candidate], engine: Engine) -> None:
        tasks, stages = [], self._folder.shared_stages.resolve()
        for candidate in candidates:
            # Now, since the message may quote a cell, and a run's failure is written into the folder.
            self._simulator.cohorts(system_for(candidate.study))
            inputs = self._folder.inputs(candidate.study)
            for study in self._candidates.runs_of(candidate):
                out = self._out.resolve() / run_folder(study)
                if is_finished(out):
                    self._note(study, None)
                else:
                    title = in_words(candidate.setting.values | {"seed": study.seed})
                    tasks.append(Task(study, out, f"Starting {title}.", inputs, stages))
        for task, failure in engine(tasks):
            # A fault in the input that strikes first will most likely strike every run.
            if isinstance(failure, InputError) and not self._tally.has_results:
                raise InputError(f"{failure} (With {task.title.removeprefix('Starting ')})")
            self._note(task.study, failure)
            self._tell(task, failure)

    def _note(self, study: Study, failure: ThyrofedError | None) -> None:
        folder = run_folder(study)
        # The sites' log is named on the terminal alone: a plan's folder holds no path of a site.
        error = str(failure).partition(" See ")[0] if failure else None
        record = RunRecord(setting=setting_id(study), seed=study.seed, folder=folder.as_posix(), error=error)
        self._tally.add(record, None if failure else load_results(self._out / folder))

    def _tell(self, task: Task, failure: ThyrofedError | None) -> None:
        self._computed += 1
        done = len(self._tally.runs)
        left_s = (time.monotonic() - self._began) / self._computed * (self._total - done)
        line = (
            f"Run {done} of {self._total} ({task.out.name}) {f'failed: {failure}' if failure else 'is done.'}"
        )
        print(line + (f" About {duration(left_s)} left." if done < self._total else ""), file=sys.stderr)

    def _write_chosen(self, results: PlanResults) -> None:
        """Study files of one run each, for a consortium."""
        chosen = results.chosen
        files = {
            self._out / ("chosen.yaml" if len(chosen) == 1 else f"chosen-{name}.yaml"): name
            for name in chosen
        }
        for old in [self._out / "chosen.yaml", *self._out.glob(f"chosen-{'[0-9a-f]' * ID_LETTERS}.yaml")]:
            old.unlink(missing_ok=True)
        for path, name in files.items():
            write_atomically(path, self._plan.study(self._candidates.tried[name].values).as_yaml())
