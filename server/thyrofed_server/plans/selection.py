"""Choosing among a plan's settings. A run's test figures are read only once it has been chosen."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from thyrofed.evaluation.records import ALL, Assessment
from thyrofed.evaluation.summary import summaries
from thyrofed.plan import Plan, in_words
from thyrofed_server.plans.exhibits import where
from thyrofed_server.plans.results import (
    FEDERATED,
    OverCenters,
    OverSeeds,
    PlanResults,
    RunRecord,
    Score,
    SeedEvaluation,
    Setting,
    Spread,
    mean_of,
)
from thyrofed_server.report.findings import alarms
from thyrofed_server.report.trials import trials
from thyrofed_server.results import Results, load_results

_FIGURES = ("auc", "sensitivity", "specificity", "brier")
Contest = tuple[str, str | None]  # an arm, and who is held out


class Tally:
    """All that is kept of the finished runs while a plan goes on: their validation figures."""

    def __init__(self) -> None:
        self.runs: list[RunRecord] = []
        self._validation: dict[str, dict[int, dict[Contest, float | None]]] = defaultdict(dict)
        self._seconds = 0.0
        self.has_results = False

    def add(self, record: RunRecord, results: Results | None) -> None:
        """`results` is None for a run that failed."""
        self.runs.append(record)
        figures = self._validation[record.setting][record.seed] = {}
        if results:
            for arm, held_out in dict.fromkeys((row.arm, row.held_out) for row in results.evaluations):
                figures[arm, held_out] = results.validation_auc(None if ":" in arm else held_out, arm)
            self._seconds += results.seconds
            self.has_results = True

    def fitness(self) -> dict[str, float | None]:
        """For a search, whose runs have one rotation each."""
        scores = (score for name in self._validation for score in self._scores(name))
        return {s.setting: mean_of(s.validation_auc) for s in scores if s.arm == FEDERATED}

    def results(self, plan: Plan, settings: Sequence[Setting], out: Path) -> PlanResults:
        order = {setting.id: place for place, setting in enumerate(settings)}
        runs = sorted(self.runs, key=lambda run: (order[run.setting], plan.seeds.index(run.seed)))
        failed = {run.setting for run in runs if run.error}
        scores = choose(settings, [s for setting in settings for s in self._scores(setting.id)], failed)
        chosen = {(score.setting, score.arm, score.held_out) for score in scores if score.chosen}
        by_id = {setting.id: setting for setting in settings}
        rows, notes, wanted = [], list(_notes(by_id, runs, scores, out)), {key[0] for key in chosen}
        raised: dict[str, str] = {}
        rotating = len({score.held_out for score in scores}) > 1
        for run in runs:
            if run.setting in wanted:
                results = load_results(out / run.folder)
                own = [row for row in results.evaluations if (run.setting, row.arm, row.held_out) in chosen]
                rows += [SeedEvaluation(**dict(row), setting=run.setting, seed=run.seed) for row in own]
                for held_out in dict.fromkeys(row.held_out for row in own if row.arm == FEDERATED):
                    place = where(by_id[run.setting].question, held_out if rotating else None)
                    raised |= {k: v for k, v in _alarms(results, held_out, place) if k not in raised}
        shown = next((run for run in runs if run.setting in wanted), next(r for r in runs if not r.error))
        first = load_results(out / shown.folder)
        return PlanResults(
            study=first.study,
            seeds=plan.seeds,
            search="evolution" if plan.searched else "grid",
            unit=first.unit,
            synthetic=first.synthetic,
            seconds=self._seconds,
            settings=tuple(settings),
            runs=tuple(runs),
            scores=tuple(scores),
            over_seeds=tuple(_over_seeds(rows, by_id)),
            over_centers=tuple(_over_centers(rows, by_id)),
            evaluations=tuple(rows),
            notes=tuple(dict.fromkeys([*notes, *raised.values()])),
        )

    def _scores(self, setting: str) -> Iterator[Score]:
        by_seed = self._validation[setting]
        for arm, held_out in dict.fromkeys(key for seed in sorted(by_seed) for key in by_seed[seed]):
            spread = Spread.of([figures.get((arm, held_out)) for figures in by_seed.values()])
            yield Score(setting=setting, arm=arm, held_out=held_out, validation_auc=spread)


def choose(settings: Sequence[Setting], scores: Sequence[Score], failed: set[str]) -> list[Score]:
    """For each question, arm and rotation: the best mean validation AUC, and of equals the first.

    A setting without a figure is taken only where it has no rival.
    """
    questions = {setting.id: setting.question for setting in settings}
    rivals = defaultdict(list)
    for score in scores:
        if score.setting not in failed:
            rivals[questions[score.setting], score.arm, score.held_out].append(score)
    best = {
        id(max(group, key=lambda score: score.validation_auc.mean if score.validation_auc else -1))
        for group in rivals.values()
        if len(group) == 1 or any(score.validation_auc for score in group)
    }
    return [score.model_copy(update={"chosen": id(score) in best}) for score in scores]


def _over_seeds(rows: Sequence[SeedEvaluation], settings: dict[str, Setting]) -> Iterator[OverSeeds]:
    def patients(row: SeedEvaluation) -> tuple[object, ...]:
        return settings[row.setting].question, row.held_out, row.cohort, row.site

    ours = {
        (patients(row), row.seed): row.auc for row in rows if (row.arm, row.model) == (FEDERATED, "final")
    }
    groups = defaultdict(list)
    for row in rows:
        groups[patients(row), row.arm, row.model].append(row)
    for (same, arm, model), group in groups.items():
        pairs = [(ours.get((same, row.seed)), row.auc) for row in group]
        gains = [None if a is None or b is None else a - b for a, b in pairs]
        yield OverSeeds(
            **group[0].model_dump(include=set(OverSeeds.model_fields) - set(_FIGURES)),
            **{name: Spread.of([getattr(row, name) for row in group]) for name in _FIGURES},
            federated_gain=None if (arm, model) == (FEDERATED, "final") else Spread.of(gains),
        )


def _over_centers(rows: Sequence[SeedEvaluation], settings: dict[str, Setting]) -> Iterator[OverCenters]:
    groups = defaultdict(list)
    for row in rows:
        if row.cohort == "external" and row.site != ALL:
            groups[settings[row.setting].question, row.seed].append(row)
    for (question, seed), group in groups.items():
        if len({(row.site, row.held_out) for row in group}) == len({row.site for row in group}):  # each once
            for summary in summaries(Assessment(evaluations=tuple(group))):
                yield OverCenters(**dict(summary), question=question, seed=seed)


def _alarms(results: Results, held_out: str | None, place: str) -> Iterator[tuple[str, str]]:
    """Each under a key without its figures, so that several seeds raise it once."""
    for text in alarms(results, [each for each in trials(results) if each.held_out == held_out]):
        suffix = f" ({place})" if place and text not in results.notes else ""
        yield re.sub(r"\d\.\d+", "", text) + suffix, text + suffix


def _notes(
    settings: dict[str, Setting], runs: Sequence[RunRecord], scores: Sequence[Score], out: Path
) -> Iterator[str]:
    if failed := [run for run in runs if run.error]:
        first = in_words(settings[failed[0].setting].values | {"seed": failed[0].seed})
        yield (
            f"{len(failed)} of {len(runs)} runs failed, and their settings could not be chosen. "
            f"The first had {first}: {failed[0].error}"
        )
    ours = dict.fromkeys(
        (settings[s.setting].question, s.held_out, s.chosen) for s in scores if s.arm == FEDERATED
    )
    for question, held_out, _ in ours:
        if (question, held_out, True) not in ours:
            place = where(question, held_out)
            yield (
                f"No setting was chosen{place and f' ({place})'}: none has a validation AUC for every "
                "seed. That takes validation patients of both classes, and runs that finish."
            )
    planned = {run.folder for run in runs}
    if others := sum(f"runs/{path.parent.name}" not in planned for path in out.glob("runs/*/results.json")):
        yield f"The folder also holds {others} finished runs of an earlier plan, which are left out here."
