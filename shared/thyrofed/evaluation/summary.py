"""What the centers' own figures say together. The scores of different models are never ranked together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from thyrofed.evaluation.grid import expit
from thyrofed.evaluation.records import ALL, Assessment, Subgroup, Summarised, Summary
from thyrofed.evaluation.subgroups import over_sites
from thyrofed.stats.calibration import Estimate
from thyrofed.stats.heterogeneity import logit_auc
from thyrofed.stats.normal import Interval, Z
from thyrofed.stats.random_effects import random_effects


def summaries(found: Assessment) -> Iterator[Summary]:
    """Over the held-out centers, if there are two or more."""
    estimates: dict[tuple[str, Summarised], list[Estimate]] = defaultdict(list)
    for row in found.evaluations:
        if (row.cohort, row.model) != ("external", "final") or row.site == ALL or ":" in row.arm:
            continue
        if row.auc is not None and row.auc_se is not None and row.positives:
            pairs = row.positives * (row.cases - row.positives)
            estimates[row.arm, "auc"].append(logit_auc(row.auc, row.auc_se, pairs))
        if row.calibration_intercept_ci:
            estimates[row.arm, "calibration_intercept"].append(_from_wald(row.calibration_intercept_ci))
        if row.calibration_slope_ci:
            estimates[row.arm, "calibration_slope"].append(_from_wald(row.calibration_slope_ci))
    for test in found.comparisons:
        against_pooled = (test.cohort, test.other_arm, test.other_model) == ("external", "pooled", "final")
        if against_pooled and test.site != ALL and test.difference_ci:
            estimates[test.arm, "auc_minus_pooled"].append(_from_wald(test.difference_ci))
    for (arm, figure), values in estimates.items():
        if summary := _summary(arm, figure, values):
            yield summary


def _from_wald(interval: Interval) -> Estimate:
    return (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / (2 * Z)


def _summary(arm: str, figure: Summarised, estimates: Sequence[Estimate]) -> Summary | None:
    def back(value: float) -> float:
        return float(expit(max(value, -700))) if figure == "auc" else value

    found = random_effects(estimates)
    if found is None:
        return None
    return Summary(
        arm=arm,
        figure=figure,
        centers=found.centers,
        estimate=back(found.mean),
        ci=(back(found.interval[0]), back(found.interval[1])),
        prediction=found.prediction and (back(found.prediction[0]), back(found.prediction[1])),
        tau=found.tau,
        i_squared=found.i_squared,
        p=found.p,
    )


def subgroups_over_sites(rows: Sequence[Subgroup]) -> Iterator[Subgroup]:
    """A held-out center is judged once, whichever rotation it is in. Test patients are judged in each."""
    rotating = len({row.held_out for row in rows if row.cohort == "external"}) > 1
    levels = defaultdict(list)
    for row in rows:
        held_out = "each" if rotating and row.cohort == "external" else row.held_out
        levels[held_out, row.cohort, row.column, row.level].append(row)
    for (held_out, *_), level in levels.items():
        yield over_sites(level).model_copy(update={"held_out": held_out})
