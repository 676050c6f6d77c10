"""Judging finished models on test patients or held-out centers, site by site and pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thyrofed.evaluation.figures import Figures, coarsen
from thyrofed.evaluation.pool import Pool, pooled
from thyrofed.evaluation.queries import Evaluated, SiteFigures
from thyrofed.evaluation.records import (
    ALL,
    Assessment,
    CalibrationBin,
    CohortName,
    Comparison,
    Curves,
    Evaluation,
    Heterogeneity,
    Omission,
)
from thyrofed.evaluation.subgroups import subgroups_of
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.stats.auc import Area
from thyrofed.stats.calibration import net_benefit
from thyrofed.stats.heterogeneity import cochran, logit_auc
from thyrofed.stats.normal import two_sided_p, wald
from thyrofed.subgroups import Cuts

CALIBRATION_BINS = 10
CASES_PER_CALIBRATION_BIN = 20
DECISION_THRESHOLDS = np.arange(1, 39) / 40

Key = Mapping[str, Any]  # the fields of a Subject


@dataclass(frozen=True)
class Candidate:
    arm: str
    name: str
    model: Model


def evaluate(
    fed: Federation,
    candidates: Sequence[Candidate],
    *,
    cohort: CohortName,
    held_out: str | None,
    cuts: Mapping[str, Cuts | None] | None = None,
) -> Assessment:
    """Judge every candidate, and compare the first with each of the others.

    The internal cohort is the test patients of `fed`. For the external one, `fed` is made of the held-out
    sites, and all their patients are read. With a census's `cuts`, the first is judged by subgroup too.
    """
    group: Evaluated = "test" if cohort == "internal" else "all"
    models = tuple(candidate.model for candidate in candidates)
    answers = fed.each(SiteFigures(group=group, models=models))
    by_site = {
        site: [Figures.from_array(row) for row in answers[site].reshape(len(models), -1)]
        for site in sorted(answers)
    }
    # With one site, a sum would be its own fine histogram.
    pool = (
        pooled(Pool.figures, fed, group, models) if len(by_site) > 1 else next(iter(by_site.values()), None)
    )

    evaluations, comparisons, curves, heterogeneity = [], [], [], []
    for index, candidate in enumerate(candidates):
        key: Key = {"arm": candidate.arm, "model": candidate.name, "held_out": held_out, "cohort": cohort}
        own = [figures[index] for figures in by_site.values()]
        threshold = candidate.model.threshold
        if pool is None:
            cases, patients = sum(_cases(each) for each in own), sum(each.patients for each in own)
            evaluations.append(
                Evaluation(**key, site=ALL, cases=cases, patients=patients, threshold=threshold)
            )
        for site, figures in [*([(ALL, pool)] if pool else []), *by_site.items()]:
            here = {**key, "site": site}
            evaluations.append(_evaluation(here, figures[index], threshold))
            if index == 0 or site == ALL:
                curves.append(_curves(here, figures[index], decisions=index == 0))
            if index > 0:
                first = {**here, "arm": candidates[0].arm, "model": candidates[0].name}
                pair = {**first, "other_arm": candidate.arm, "other_model": candidate.name}
                comparisons.append(_comparison(pair, figures[0].area, figures[index].area))
        if spread := _heterogeneity({**key, "site": ALL}, own):
            heterogeneity.append(spread)
    subject = {"arm": candidates[0].arm, "model": candidates[0].name, "held_out": held_out, "cohort": cohort}
    omitted = sorted(set(fed.sites) - set(by_site))
    return Assessment(
        evaluations=tuple(evaluations),
        comparisons=tuple(comparisons),
        curves=tuple(curves),
        heterogeneity=tuple(heterogeneity),
        subgroups=tuple(subgroups_of(fed, group, models, cuts, subject)) if cuts else (),
        omissions=tuple(Omission(held_out=held_out, cohort=cohort, site=site) for site in omitted),
    )


def _cases(figures: Figures) -> int:
    return int(figures.confusion.counts.sum())


def _evaluation(key: Key, figures: Figures, threshold: float) -> Evaluation:
    hits, misses, false_alarms, rejections = map(int, figures.confusion.counts)
    cases = _cases(figures)
    estimates: dict[str, Any] = {}
    for name, (share, interval) in figures.confusion.proportions().items():
        estimates |= {name: share, f"{name}_ci": interval}
    for name, fit in (("intercept", figures.intercept), ("slope", figures.slope)):
        if fit:
            estimates |= {
                f"calibration_{name}": fit[0],
                f"calibration_{name}_ci": wald(*fit, -np.inf, np.inf),
            }
    return Evaluation(
        **key,
        **estimates,
        cases=cases,
        patients=figures.patients,
        auc=figures.area.auc,
        auc_ci=figures.area.interval,
        auc_se=figures.area.standard_error,
        f1=figures.confusion.f1,
        brier=figures.squared_error / cases,
        mean_probability=float(figures.bins[2].sum()) / cases,
        threshold=threshold,
        positives=hits + misses,
        true_positives=hits,
        false_negatives=misses,
        false_positives=false_alarms,
        true_negatives=rejections,
    )


def _comparison(key: Key, first: Area, other: Area) -> Comparison:
    if first.auc is None or other.auc is None:
        return Comparison(**key)
    difference, error = first.auc - other.auc, other.difference_error
    if error == difference == 0:  # the two rank every case alike
        return Comparison(**key, difference=0, difference_ci=(0, 0), z=0, p=1)
    if not error:
        return Comparison(**key, difference=difference)
    z = difference / error
    interval = wald(difference, error, -1.0, 1.0)
    return Comparison(**key, difference=difference, difference_ci=interval, z=z, p=two_sided_p(z))


def _curves(key: Key, figures: Figures, *, decisions: bool) -> Curves:
    above = np.pad(figures.bins[:2, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
    roc = (above / above[:, -1:]).round(5).T.tolist() if above[:, -1].all() else []
    most = int(np.clip(_cases(figures) // CASES_PER_CALIBRATION_BIN, 3, CALIBRATION_BINS))
    calibration = [
        CalibrationBin(cases=int(no + yes), predicted=score / (no + yes), observed=yes / (no + yes))
        for no, yes, score in coarsen(figures.bins, most).T.tolist()
    ]
    thresholds = DECISION_THRESHOLDS if decisions and len(roc) > 2 else np.empty(0)
    benefit = zip(thresholds.tolist(), net_benefit(figures.bins, thresholds).round(5).tolist(), strict=True)
    return Curves(
        **key, roc=tuple(map(tuple, roc)), calibration=tuple(calibration), net_benefit=tuple(benefit)
    )


def _heterogeneity(key: Key, sites: Sequence[Figures]) -> Heterogeneity | None:
    aucs, case_pairs, estimates = [], [], []
    for site in sites:
        if site.area.auc is not None:
            aucs.append(site.area.auc)
            case_pairs.append(int(site.bins[:2].sum(axis=1).prod()))
            if site.area.standard_error is not None:
                estimates.append(logit_auc(site.area.auc, site.area.standard_error, case_pairs[-1]))
    if len(aucs) < 2:
        return None
    i_squared, p = cochran(estimates) or (None, None)
    return Heterogeneity(
        **key,
        sites=len(aucs),
        lowest_auc=min(aucs),
        highest_auc=max(aucs),
        within_site_auc=float(np.average(aucs, weights=case_pairs)),
        i_squared=i_squared,
        p=p,
    )
