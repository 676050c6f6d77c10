"""The figures and tables of a plan's report."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, cycle

from thyrofed.evaluation.records import ALL
from thyrofed.plan import in_words, is_question, shown
from thyrofed.sections import Section
from thyrofed_server.plans.results import FEDERATED, OverSeeds, PlanResults, Score, Spread, mean_of
from thyrofed_server.report import wording as say
from thyrofed_server.report.charts import COLOURS, GREY, Axis, Chart, Line, axis
from thyrofed_server.report.forests import Forest, Row, of_aucs, reach

MOST_SHOWN = 12  # of one contest's settings; tables/validation.csv has all
_AXES = ("privacy", "privacy.epsilon", "held_out")  # which the privacy chart shows by itself
OVER_SEEDS = "range over seeds"


def with_sd(spread: Spread | None, *, signs: bool = False) -> str:
    mean = say.decimal(mean_of(spread), signs=signs)
    return f"{mean} ± {spread.sd:.3f}" if spread and spread.sd is not None else mean


def where(question: str, held_out: str | None) -> str:
    return ", ".join(filter(None, [question, held_out and f"without {held_out}"]))


def tuned(results: PlanResults, setting: str) -> str:
    """The part of a setting that was open to choice."""
    values = results.by_id[setting].values
    return in_words({key: values[key] for key in results.tuned})


def contests(results: PlanResults, arm: str = FEDERATED) -> dict[str, list[Score]]:
    """The settings that competed with each other, the best first, by where they did."""
    found = defaultdict(list)
    for score in results.scores:
        if score.arm == arm:
            found[where(results.by_id[score.setting].question, score.held_out)].append(score)
    return {
        title: sorted(scores, key=lambda s: (not s.chosen, -s.validation_auc.mean if s.validation_auc else 1))
        for title, scores in found.items()
        if len(scores) > 1
    }


def _row(cells: Sequence[str], spread: Spread | None, *more: str, main: bool) -> Row:
    interval = (spread.min, spread.max) if spread and spread.sd is not None else None
    return Row(cells, mean_of(spread), interval, COLOURS[0] if main else GREY, more=more)


def _forest(
    title: str, columns: Sequence[str], rows: Sequence[Row], more: Sequence[str], seeds: int
) -> Forest:
    return replace(of_aucs(title, columns, rows, more), interval_name=OVER_SEEDS if seeds > 1 else "one seed")


def validation(results: PlanResults, arm: str = FEDERATED) -> Forest | None:
    rows, evolved = [], results.search == "evolution"
    for title, scores in contests(results, arm).items():
        rows += (
            [Row((f"Trained {title}" if title.startswith("without") else title,), heading=True)]
            if title
            else []
        )
        for score in scores[:MOST_SHOWN]:
            setting = results.by_id[score.setting]
            cells = [shown(setting.values[key]) for key in results.tuned] + [
                str(setting.generation)
            ] * evolved
            rows.append(_row(cells, score.validation_auc, "chosen" * score.chosen, main=score.chosen))
        if len(scores) > MOST_SHOWN:
            rows.append(
                Row((f"and {len(scores) - MOST_SHOWN} more, in tables/validation.csv",), heading=True)
            )
    if not rows:
        return None
    columns = [*results.tuned, *["Generation"] * evolved]
    forest = _forest(
        f"{say.arm_name(arm)}: AUC on validation patients", columns, rows, [""], len(results.seeds)
    )
    return replace(forest, axis=axis("Validation AUC", reach(rows) or [0.5, 1], least_step=0.01, most=4))


def progress(results: PlanResults) -> Chart | None:
    lines = []
    for (title, scores), colour in zip(contests(results).items(), cycle(COLOURS)):
        tried = sorted(
            (generation, score.validation_auc.mean)
            for score in scores
            if score.validation_auc and (generation := results.by_id[score.setting].generation)
        )
        best = dict(zip((x for x, _ in tried), accumulate((y for _, y in tried), max), strict=True))
        if tried:
            lines.append(Line(title or "Best so far", list(best.items()), colour, dots=tried))
    if not lines:
        return None
    generations, figures = zip(*(dot for line in lines for dot in line.dots), strict=True)
    return Chart(
        "The search", axis("Generation", generations, least_step=1), axis("Validation AUC", figures), lines
    )


def headlines(results: PlanResults) -> list[OverSeeds]:
    """Each arm's final model on whole cohorts, the external ones first."""
    rows = [row for row in results.over_seeds if (row.site, row.model) == (ALL, "final")]
    rows = [row for row in rows if not (results.rotating and row.arm.startswith("local:"))]
    questions = list(dict.fromkeys(setting.question for setting in results.settings))

    def place(row: OverSeeds) -> tuple[object, ...]:
        question = questions.index(results.by_id[row.setting].question)
        return row.cohort, question, row.held_out or "", row.arm != FEDERATED, row.arm != "pooled", row.arm

    return sorted(rows, key=place)


def place_of(results: PlanResults, row: OverSeeds) -> str:
    return where(results.by_id[row.setting].question, row.held_out if results.rotating else None)


def chosen(results: PlanResults) -> Forest | None:
    figures, seeds = headlines(results), len(results.seeds)
    compared = any(row.arm != FEDERATED for row in figures)
    groups = defaultdict(list)
    for row in figures:
        # Arms stand together under their question. With one arm, the questions do.
        place, arm = place_of(results, row), say.arm_name(row.arm)
        heading = f"{say.COHORTS[row.cohort]}: {place}" if compared and place else say.COHORTS[row.cohort]
        more = [say.decimal(row.auc.sd if row.auc else None)] * (seeds > 1)
        more += [say.percent(mean_of(spread)) for spread in (row.sensitivity, row.specificity)]
        more += [with_sd(row.federated_gain, signs=True)] * (row.arm != FEDERATED)
        cells = (arm if compared else place or arm, say.cell(row.cases))
        groups[heading].append(_row(cells, row.auc, *more, main=row.arm == FEDERATED))
    rows = [row for heading, own in groups.items() for row in (Row((heading,), heading=True), *own)]
    headers = ["SD"] * (seeds > 1) + ["Sens.", "Spec."] + ["Federated minus this"] * compared
    columns = ("Model", results.unit.capitalize())
    return _forest("AUC of each arm", columns, rows, headers, seeds) if rows else None


def by_site(results: PlanResults) -> Section | None:
    found: dict[tuple[str, str, str], dict[str, OverSeeds]] = defaultdict(dict)
    for row in results.over_seeds:
        if row.site != ALL and row.model == "final" and row.arm in (FEDERATED, "pooled", f"local:{row.site}"):
            role = "held out" if row.cohort == "external" else "training"
            found[place_of(results, row), row.site, role][row.arm.partition(":")[0]] = row
    names = {FEDERATED: "Federated", "pooled": "Pooled data", "local": "Alone"}
    arms = [arm for arm in names if any(arm in rows for rows in found.values())]
    gains, places = "local" in arms, any(place for place, _, _ in found)
    lines = [
        (
            site,
            role,
            *[place] * places,
            *(with_sd(rows[arm].auc) if arm in rows else "" for arm in arms),
            *[with_sd(rows["local"].federated_gain, signs=True) if "local" in rows else ""] * gains,
        )
        for (place, site, role), rows in sorted(found.items(), key=lambda item: item[0][2])
    ]
    columns = (
        "Site",
        "Role",
        *["Model"] * places,
        *map(names.__getitem__, arms),
        *["Gain from joining"] * gains,
    )
    return Section(title="AUC by site", columns=columns, rows=tuple(lines)) if lines else None


def over_centers(results: PlanResults) -> Section | None:
    groups = defaultdict(list)
    for row in results.over_centers:
        if row.figure == "auc":
            groups[", ".join(filter(None, [say.arm_name(row.arm), row.question]))].append(row)

    def widest(intervals: Sequence[tuple[float, float] | None]) -> str:
        ends = [end for interval in intervals for end in interval or ()]
        return say.span((min(ends), max(ends))) if ends else say.UNDEFINED

    lines = [
        (
            name,
            min(row.centers for row in rows),
            with_sd(Spread.of([row.estimate for row in rows])),
            widest([row.ci for row in rows]),
            widest([row.prediction for row in rows]),
        )
        for name, rows in groups.items()
    ]
    columns = ("Model", "Centers", "AUC", "95% CI", "A new center (prediction)")
    return Section(title="Over the held-out centers", columns=columns, rows=tuple(lines)) if lines else None


def privacy(results: PlanResults) -> Chart | None:
    """None unless two levels of privacy, or one and none, were tried."""
    series: dict[str, dict[float | None, Spread]] = defaultdict(dict)
    for row in headlines(results):
        setting = results.by_id[row.setting]
        if row.arm == FEDERATED and row.auc and not (results.rotating and row.cohort == "internal"):
            cohort = (
                f"At {row.held_out}, held out"
                if row.cohort == "external" and row.held_out
                else "Test patients"
            )
            rest = in_words(
                {key: value for key, value in setting.values.items() if is_question(key) and key not in _AXES}
            )
            series[f"{cohort}, {rest}" if rest else cohort][setting.epsilon] = row.auc
    epsilons = sorted({each for points in series.values() for each in points if each})
    if not any(len(points) > 1 for points in series.values()):
        return None
    ticks = [math.log(each) for each in epsilons]
    ticks.append(ticks[-1] + ((ticks[-1] - ticks[0]) / 3 or 1))
    places: dict[float | None, float] = dict(zip([*epsilons, None], ticks, strict=True))
    lines = []
    for (label, points), colour in zip(series.items(), cycle(COLOURS)):
        marks = sorted((places[each], spread.mean, spread.min, spread.max) for each, spread in points.items())
        dots = [(x, mean) for x, mean, _, _ in marks]
        bars = [(x, low, high) for x, _, low, high in marks if low < high]
        lines.append(
            Line(label, [dot for dot in dots if dot[0] != ticks[-1]] or dots, colour, True, dots, bars=bars)
        )
        if None in points:
            lines.append(
                Line(label, [(x, points[None].mean) for x in (ticks[0], ticks[-1])], colour, dashed=True)
            )
    shown_ticks = len(ticks) - (len(ticks) > 2 and not any(None in points for points in series.values()))
    x = Axis(
        "Epsilon (lower is more private)", ticks[:shown_ticks], [*map(shown, epsilons), "none"][:shown_ticks]
    )
    ends = [
        end for points in series.values() for spread in points.values() for end in (spread.min, spread.max)
    ]
    return Chart("Privacy against utility", x, axis("AUC", ends, least_step=0.05), lines)


def chosen_for(results: PlanResults, setting: str) -> str:
    arms = defaultdict(list)
    for score in results.scores:
        if score.chosen and score.setting == setting:
            arms[say.arm_name(score.arm)].append(score.held_out or "nobody")
    return "; ".join(
        f"{arm} without {', '.join(held)}" if results.rotating else arm for arm, held in arms.items()
    )
