"""The report's tables on the scores: the tiers, the outliers, and the models over the repeats."""

from collections.abc import Iterator, Mapping

import numpy as np

from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Group
from thyrofed.sections import Cell, Section
from thyrofed.stats.auc import auc
from thyrofed.systems.llr_rf.options import Kind
from thyrofed.systems.llr_rf.ranking import Ranker, Ranking, nearest_corner
from thyrofed.systems.llr_rf.report import Row, percent, rounded
from thyrofed.systems.llr_rf.scoring import ABNORMAL_RESIDUAL, Fitted
from thyrofed.systems.llr_rf.steps import Steps, abreast
from thyrofed.systems.llr_rf.tiers import TIERS, OwnTiers, TierRate, advice, is_about_malignancy, tier_rates

WHOSE = {
    "test": "test patients",
    "train": "training patients, each scored by the repeats that left them out",
}


def tier_sections(
    models: Mapping[Kind, Model], final: Kind, target: str, group: Group, minimum: int
) -> Steps[list[Section]]:
    rates = yield from abreast(tier_rates(model, group, minimum) for model in models.values())
    by_kind = dict(zip(models, rates, strict=True))
    cuts = Fitted.of(models[final]).tiers
    text = (
        f"Nodules of {WHOSE[group]}. The tiers begin at {cuts[0]:.3f}, {cuts[1]:.3f} and {cuts[2]:.3f}. "
        "A tier with too few patients is joined to its neighbour, and an empty one is left out. The rates "
        "hold only where malignancy is as common as here."
    )
    if not is_about_malignancy(target):
        text += f" Here and below, malignant stands for {target}: yes, and benign for {target}: no."
    if models[final].threshold < 0.5:
        text += " The ROC point nearest the corner lay under 0.5, so those two cut-offs changed places."
    if cuts[0] == cuts[1]:
        text += (
            " The benign nodules' lower limit lay past the middle cut-off, so no score is of low suspicion."
        )
    title = f"Risk tiers in {WHOSE[group].partition(',')[0]}"
    sections = [_tier_table(title, text, by_kind[final], models[final], target)]
    if len(models) > 1 and group == "test":
        sections.append(
            Section(
                title="Risk tiers of every model",
                text="Malignant nodules of all nodules in each tier, in test patients, at each model's own "
                "cut-offs.",
                columns=("Model", *TIERS),
                rows=tuple((kind, *_by_tier(own)) for kind, own in by_kind.items()),
            )
        )
    return sections


def held_out_sections(fed: Federation, model: Model, target: str) -> Iterator[Section]:
    query = OwnTiers(model=model)
    for site, answer in fed.each(query).items():
        rates, lacking = query.unpack(answer)
        text = "Nodules of a center that had no say in the model or its cut-offs."
        if lacking:
            text += f" It has no value under {', '.join(lacking)}, so every one was filled in."
        yield _tier_table(f"Risk tiers at {site}, held out", text, rates, model, target)


def _tier_table(title: str, text: str, rates: list[TierRate], model: Model, target: str) -> Section:
    bounds = [0.0, *Fitted.of(model).tiers, 1.0]
    rows = tuple(
        (
            " and ".join(TIERS[tier] for tier in rate.tiers),
            f"{bounds[rate.tiers[0]]:.3f} to {bounds[rate.tiers[-1] + 1]:.3f}",
            rate.nodules,
            rate.malignant,
            percent(rate.malignant / rate.nodules),
            " to ".join(f"{percent(limit)}" for limit in rate.interval),
            "; ".join(dict.fromkeys(advice(tier, target) for tier in rate.tiers)),
        )
        for rate in rates
    )
    columns = ("Tier", "Score", "Nodules", "Malignant", "Malignant %", "95% interval", "Advice")
    return Section(title=title, text=text, columns=columns, rows=rows, bars="Malignant %")


def _by_tier(rates: list[TierRate]) -> list[Cell]:
    cells: list[Cell] = ["empty"] * len(TIERS)
    for rate in rates:
        for tier in rate.tiers:
            cells[tier] = f"joined to {TIERS[rate.tiers[0]]}"
        cells[rate.tiers[0]] = (
            f"{rate.malignant} of {rate.nodules} ({percent(rate.malignant / rate.nodules)}%)"
        )
    return cells


def abnormal_sections(model: Model, group: Group, ranker: Ranker) -> Steps[list[Section]]:
    (ranking,) = yield from ranker.rank(model, group)
    benign, malignant = (ranking.counts - ranking.ordinary).sum(axis=1).astype(int).tolist()
    return [
        Section(
            title="Abnormal nodules",
            text=f"Nodules of {WHOSE[group]}. {benign} benign and {malignant} malignant ones are abnormal: "
            f"their Pearson residual under a logistic regression is over {ABNORMAL_RESIDUAL:g}. The paper "
            "leaves such nodules out. They are known only by their outcome, so the second AUC cannot be had "
            "in a clinic.",
            columns=("Nodules", "Benign", "Malignant", "AUC from merged bins"),
            rows=tuple(
                (name, *counts.sum(axis=1).astype(int).tolist(), rounded(auc(counts)))
                for name, counts in (
                    ("all (the headline)", ranking.counts),
                    ("without the abnormal", ranking.ordinary),
                )
            ),
        )
    ]


def repeat_sections(models: Mapping[Kind, Model], ranker: Ranker) -> Steps[list[Section]]:
    repeated = {kind: model for kind, model in models.items() if Fitted.of(model).repeats}
    rankings = yield from abreast(ranker.rank(model, "train", by_repeat=True) for model in repeated.values())
    section = Section(
        title="The models over the repeats",
        text="Means over the repeats, within the training patients. Each repeat's cut-off is the ROC point "
        "nearest the corner in its validating 20%, and the last five figures are of its testing 20%. The "
        "characteristics were selected on all repeats, so these figures are a little hopeful.",
        columns=(
            *("Model", "Validating AUC", "Testing AUC"),
            *("Sensitivity %", "Specificity %", "PPV %", "NPV %", "F1"),
        ),
        rows=tuple((kind, *_means(own)) for kind, own in zip(repeated, rankings, strict=True)),
    )
    return [section] if repeated else []


def _means(rankings: list[Ranking]) -> Row:
    figures = []
    for validating, testing in zip(
        rankings[: len(rankings) // 2], rankings[len(rankings) // 2 :], strict=True
    ):
        below = testing.below(np.array([nearest_corner([validating])]))[:, 0]
        (rejections, misses), (false_alarms, hits) = below, testing.counts.sum(axis=1) - below
        right = np.array([hits, rejections, hits, rejections, 2 * hits])
        with np.errstate(invalid="ignore"):
            shares = right / (
                right + np.array([misses, false_alarms, false_alarms, misses, misses + false_alarms])
            )
        figures.append([auc(validating.counts), auc(testing.counts), *shares])
    defined = [column[~np.isnan(column)] for column in np.array(figures, dtype=np.float64).T]
    shown = (rounded, rounded, percent, percent, percent, percent, rounded)
    return tuple(
        show(float(own.mean())) if len(own) else None for show, own in zip(shown, defined, strict=True)
    )
