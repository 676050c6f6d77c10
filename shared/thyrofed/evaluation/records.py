"""What an evaluation finds, as the flat records of `results.json`. None stands for an undefined figure."""

from typing import Literal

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


class Assessment(Strict):
    evaluations: tuple[Evaluation, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    curves: tuple[Curves, ...] = ()
    heterogeneity: tuple[Heterogeneity, ...] = ()
    omissions: tuple[Omission, ...] = ()
