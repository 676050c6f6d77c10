"""The report's tables on the characteristics, and on what the models make of them."""

from collections.abc import Iterator, Mapping

import numpy as np

from thyrofed.model import Model
from thyrofed.query import Group
from thyrofed.sections import Cell, Section
from thyrofed.stats.auc import auc
from thyrofed.systems.llr_rf.diagnostics import Sign, mann_whitney_p
from thyrofed.systems.llr_rf.encoding import Characteristic
from thyrofed.systems.llr_rf.gaps import Gap
from thyrofed.systems.llr_rf.options import Kind
from thyrofed.systems.llr_rf.scoring import Fitted
from thyrofed.systems.llr_rf.steps import Floats, Steps
from thyrofed.systems.llr_rf.survey import BinCounts, Survey
from thyrofed.systems.llr_rf.training import ON_EVERYTHING, Training

Row = tuple[Cell, ...]

FEW_BINS = 5  # a number with no more bins than this is listed bin by bin too


def percent(share: float) -> float:
    return round(100 * share, 1)


def rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, 3)


def characteristic_sections(survey: Survey, group: Group) -> Steps[list[Section]]:
    """The bins were merged on patients of this group, so each has enough of them."""
    listed = [c for c in survey.encoding.characteristics if not c.is_continuous or c.bins <= FEW_BINS]
    numbers = [c for c in survey.finest if c.is_continuous and c.bins > 2]
    totals = yield [BinCounts(group=group, characteristic=c, labelled=True) for c in (*listed, *numbers)]
    whose = "all patients of the training sites" if group == "all" else "the validation patients"
    cuts = "".join(
        f" The cut-off of {c.name}, {c.edges[0]:g}, is the one with the best AUC, and no test patient had a "
        "part in it."
        for c in listed
        if c.is_cut
    )
    signs = Section(
        title="Each characteristic as a test",
        text=f"Nodules of {whose}, without missing values. Each level is set against all others; the one "
        "with the lowest malignancy rate is the reference. Fisher's test treats nodules as independent."
        + cuts,
        columns=(
            *("Characteristic", "Benign", "Malignant", "NPV %", "PPV %"),
            *("Sens. %", "Spec. %", "AUC", "Fisher p"),
        ),
        rows=tuple(row for c, counts in zip(listed, totals, strict=False) for row in _levels(c, counts)),
    )
    ranks = Section(
        title="Numbers in benign and malignant nodules",
        text="From bins that are as narrow as the minimum number of patients allows; a median is its bin's "
        "upper edge. An AUC under 0.5 means that malignant nodules have the lower values.",
        columns=("Characteristic", "Benign median", "Malignant median", "AUC", "Mann-Whitney p"),
        rows=tuple(
            (c.name, *(_median(c, own) for own in counts), rounded(auc(counts)), mann_whitney_p(counts))
            for c, counts in zip(numbers, totals[len(listed) :], strict=True)
        ),
    )
    return [section for section in (signs, ranks) if section.rows]


def _levels(characteristic: Characteristic, counts: Floats) -> Iterator[Row]:
    reference = (counts[1] / counts.sum(axis=0)).argmin()
    for level in sorted(range(characteristic.bins), key=lambda level: level == reference):
        name = f"{characteristic.name}: {characteristic.bin_names[level]}"
        benign, malignant = counts[:, level].astype(int).tolist()
        if level == reference:
            yield f"{name} (reference)", benign, malignant, *[""] * 6
        elif counts.sum(axis=1).all():
            sign = Sign.of(counts, level)
            shares = (sign.npv, sign.ppv, sign.sensitivity, sign.specificity)
            yield name, benign, malignant, *map(percent, shares), rounded(sign.auc), sign.p
        else:
            yield name, benign, malignant, *[None] * 6


def _median(characteristic: Characteristic, counts: Floats) -> Cell:
    middle = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    uppers: list[Cell] = [*characteristic.edges, characteristic.bin_names[-1]]
    return uppers[middle] if counts.any() else None


def encoding_section(survey: Survey, gaps: Mapping[str, Gap], source: str) -> Section:
    def row(c: Characteristic) -> Row:
        missing = percent(gaps[c.name].share), gaps[c.name].sites
        if c.levels:
            return c.name, "; ".join(c.bin_names), *missing, c.bin_names[int(c.fill)]
        return c.name, f"a number, cut at {c.edges[0]:g}" if c.is_cut else "a number", *missing, f"{c.fill:g}"

    dropped = f" Left out, as too few patients differ from the rest: {', '.join(survey.dropped)}."
    return Section(
        title="How the columns were read",
        text=f"A missing value counts as the median or the commonest level of the {source} patients. "
        f"Categories with too few patients are joined.{dropped if survey.dropped else ''}",
        columns=("Characteristic", "Read as", "Missing %", "Sites without it", "Filled with"),
        rows=tuple(map(row, survey.encoding.characteristics)),
    )


def training_sections(training: Training) -> Iterator[Section]:
    selection, repeats = training.selection, training.repeats
    yield Section(
        title="Characteristics chosen by the LASSO",
        text=f"In {repeats.count} stratified 60/20/20 splits of the training patients, each with "
        f"{repeats.folds}-fold cross-validation and the one-standard-error rule.",
        columns=("Characteristic", "Repeats that chose it %", "Kept"),
        rows=tuple(
            (name, percent(share), "yes" if name in selection.kept else "no")
            for name, share in selection.shares.items()
        ),
        bars="Repeats that chose it %",
    )
    if forest := training.forest:
        tried = ", ".join(f"{rounded(area)} with {mtry}" for mtry, area in forest.tuning.items())
        ranked = sorted(forest.importances.items(), key=lambda item: -item[1])
        yield Section(
            title="Importance in the forest",
            text=f"Each characteristic's share of the decrease in Gini impurity. mtry is {forest.mtry}"
            + (f"; the cross-validated AUC was {tried}." if tried else "."),
            columns=("Characteristic", "Importance %"),
            rows=tuple((name, percent(share)) for name, share in ranked),
            bars="Importance %",
        )


def coefficient_sections(models: Mapping[Kind, Model], training: Training | None) -> Iterator[Section]:
    shown = {kind: model for kind, model in models.items() if kind in ON_EVERYTHING}
    if not shown:
        return
    encoding = Fitted.of(next(iter(shown.values()))).encoding
    columns = [encoding.in_own_units(model.tensors["coefficients"].array[0]) for model in shown.values()]
    text = "Log odds for one unit of a number, or for a level against the first. All training patients."
    if training and "lasso-logistic" in shown:
        text += f" The LASSO's penalty on standardised columns is {training.selection.penalty:.6g}."
    yield Section(
        title="Logistic coefficients",
        text=text,
        columns=("Term", *shown),
        rows=tuple(zip(["intercept", *encoding.column_names], *(c.tolist() for c in columns), strict=True)),
    )
