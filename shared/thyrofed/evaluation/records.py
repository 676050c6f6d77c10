"""What an evaluation finds, as the flat records of `results.json`. None stands for an undefined figure."""

from typing import Literal

from thyrofed.cases import Cause
from thyrofed.settings import Strict
from thyrofed.stats.normal import Interval

CohortName = Literal["internal", "external"]

ALL = "all"  # in place of a site's name: the sites pooled


class Subject(Strict):
    """Which model was judged on which patients."""

    arm: str  # federated, pooled or local:<site>
    model: str  # final, or a member's name
    held_out: str | None  # who was left out of its training
    cohort: CohortName
    site: str


class Evaluation(Subject):
    cases: int
    patients: int
    auc: float | None = None
    auc_ci: Interval | None = None
    auc_se: float | None = None
    sensitivity: float | None = None
    sensitivity_ci: Interval | None = None
    specificity: float | None = None
    specificity_ci: Interval | None = None
    ppv: float | None = None
    ppv_ci: Interval | None = None
    npv: float | None = None
    npv_ci: Interval | None = None
    accuracy: float | None = None
    accuracy_ci: Interval | None = None
    f1: float | None = None
    brier: float | None = None
    mean_probability: float | None = None
    calibration_intercept: float | None = None  # and slope: of the study's own model, at single sites
    calibration_intercept_ci: Interval | None = None
    calibration_slope: float | None = None
    calibration_slope_ci: Interval | None = None
    threshold: float
    positives: int | None = None  # cases whose label is yes
    true_positives: int | None = None
    false_negatives: int | None = None
    false_positives: int | None = None
    true_negatives: int | None = None


class Comparison(Subject):
    """The paired DeLong test. `difference` is the subject's AUC minus the other model's."""

    other_arm: str
    other_model: str
    difference: float | None = None
    difference_ci: Interval | None = None
    z: float | None = None
    p: float | None = None


class CalibrationBin(Strict):
    cases: int
    predicted: float  # their mean probability
    observed: float  # the share of them that are positive


class Curves(Subject):
    """Drawn through merged bins, so that no point rests on fewer than `min_patients` patients."""

    roc: tuple[tuple[float, float], ...]  # (1 - specificity, sensitivity); empty with one class
    calibration: tuple[CalibrationBin, ...]
    net_benefit: tuple[tuple[float, float], ...] = ()  # (threshold, net benefit); for the study's own model


class Heterogeneity(Subject):
    """How one model's AUC differs between the sites that have one."""

    sites: int
    lowest_auc: float
    highest_auc: float
    within_site_auc: float  # over the pairs of a negative and a positive case that come from one site
    i_squared: float | None = None
    p: float | None = None  # of Cochran's Q


class Omission(Strict):
    """A site that gave no figures: it has fewer than its `min_patients` in the cohort, or was absent."""

    held_out: str | None
    cohort: CohortName
    site: str


class ModelRecord(Strict):
    """An arm's final model."""

    arm: str
    held_out: str | None
    digest: str
    threshold: float
    validation_auc: float | None = None  # on the validation patients of the sites that trained it


class Count(Strict):
    cases: int
    patients: int
    positives: int


# Training and validation patients together are "development", where either alone would give a few away.
Part = Literal["train", "validation", "development", "test"]


class Flow(Strict):
    """What became of the cases of a site's unprotected patients."""

    site: str
    included: Count
    parts: dict[Part, Count]
    excluded: dict[Cause | Literal["other"], int]  # cases
    few_more_excluded: bool  # of fewer than `min_patients` patients, and so not counted


class Trait(Strict):
    """A line of the cohort table: the included cases in one category, or those that state a number."""

    site: str
    column: str
    level: str | None  # None for a number
    cases: int
    patients: int
    mean: float | None = None
    sd: float | None = None


class Subgroup(Subject):
    """Over several sites, the AUC compares only cases of one site, and so of one model."""

    column: str
    level: str
    sites: int = 1
    cases: int
    patients: int
    positives: int
    auc: float | None = None
    auc_ci: Interval | None = None
    auc_se: float | None = None
    sensitivity: float | None = None
    sensitivity_ci: Interval | None = None
    specificity: float | None = None
    specificity_ci: Interval | None = None
    true_positives: int
    true_negatives: int
    effective_positives: float  # as many independent cases would give the same intervals
    effective_negatives: float


Summarised = Literal["auc", "calibration_intercept", "calibration_slope", "auc_minus_pooled"]


class Summary(Strict):
    """A figure of an arm's final models over the held-out centers, by random effects."""

    arm: str
    figure: Summarised
    centers: int
    estimate: float
    ci: Interval
    prediction: Interval | None  # for a new center; None with two centers
    tau: float  # for the AUC, on the logit scale
    i_squared: float
    p: float  # of Cochran's Q


class Assessment(Strict):
    evaluations: tuple[Evaluation, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    curves: tuple[Curves, ...] = ()
    heterogeneity: tuple[Heterogeneity, ...] = ()
    omissions: tuple[Omission, ...] = ()
    models: tuple[ModelRecord, ...] = ()
    flows: tuple[Flow, ...] = ()
    traits: tuple[Trait, ...] = ()
    subgroups: tuple[Subgroup, ...] = ()
    summaries: tuple[Summary, ...] = ()
