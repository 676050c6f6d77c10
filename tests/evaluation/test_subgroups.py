import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.scored_sites import candidates, draw, federation
from thyrofed.evaluation import evaluate, take_census
from thyrofed.evaluation.summary import subgroups_over_sites
from thyrofed.study import Study


def cells(site, patient):
    return {"sex": "FM"[patient % 2], "age": 20 + patient * 7 % 61}


def judged(sites, cells=cells, subgroups=("sex", "age < 50"), cohort="internal"):
    fed = federation(sites, cells=cells, subgroups=subgroups)
    cuts = take_census(fed, Study(name="s", subgroups=subgroups)).cuts
    return evaluate(fed, candidates(2), cohort=cohort, held_out=None, cuts=cuts).subgroups, fed


def test_each_sites_figures_are_exact_and_cost_no_sum():
    rng = np.random.default_rng(0)
    sites = {name: draw(rng, 90, images=3) for name in "ab"}
    rows, fed = judged(sites)
    assert len(rows) == 2 * 4
    for row in rows:
        (scores, _), labels, patients = sites[row.site]
        young = 20 + patients * 7 % 61 < 50
        own = {"f": patients % 2 == 0, "m": patients % 2 == 1, "under 50": young, "50 or more": ~young}[
            row.level
        ]
        assert (row.cases, row.patients) == (own.sum(), len(set(patients[own])))
        assert row.auc == pytest.approx(roc_auc_score(labels[own], scores[own]))
        assert row.specificity == pytest.approx((scores[own & ~labels] < 0.5).mean())
    plain = federation(sites)
    evaluate(plain, candidates(2), cohort="internal", held_out=None)
    assert sum(not query.alone for query in fed.asked) == sum(not query.alone for query in plain.asked)


def test_over_sites_a_score_that_recognises_the_hospital_earns_nothing():
    rng, blind = np.random.default_rng(0), {"separations": (0, 0), "scale": 0.1}
    sites = {
        "a": draw(rng, 400, prevalence=0.1, shift=-2, **blind),
        "b": draw(rng, 400, prevalence=0.9, shift=2, **blind),
    }
    for row in subgroups_over_sites(judged(sites)[0]):
        assert (row.site, row.sites) == ("all", 2)
        assert row.auc_ci[0] < 0.5 < row.auc_ci[1]


def test_the_interval_over_sites_covers_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(25):
        sites = {name: draw(rng, 60, images=2) for name in "abc"}
        covered += [row.auc_ci[0] < 0.8556 < row.auc_ci[1] for row in subgroups_over_sites(judged(sites)[0])]
    assert 0.88 <= np.mean(covered) <= 0.99


def test_the_test_patients_subtracted_from_all_leave_no_handful():
    def cells(site, patient):
        split = "test" if patient < 30 else "train"
        return {"split": split, "scanner": "new" if 20 <= patient < 32 else "old", "sex": "FM"[patient % 2]}

    sites = {"a": draw(np.random.default_rng(0), 90)}
    inside, outside = (
        judged(sites, cells, ("scanner", "sex"), cohort)[0] for cohort in ("internal", "external")
    )
    assert {row.level: row.patients for row in inside} == {"old": 20, "new": 10, "f": 15, "m": 15}
    assert {row.level: row.patients for row in outside} == {"f": 45, "m": 45}


def test_a_column_that_nearly_repeats_the_split_is_withheld():
    def cells(site, patient):
        return {"split": ("train", "validation", "test")[patient // 30], "era": "AB"[patient < 28]}

    assert judged({"a": draw(np.random.default_rng(0), 90)}, cells, ("era",), "external")[0] == ()
