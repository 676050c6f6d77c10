import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from tests.scored_sites import ReadScores, candidates, draw, federation, joined
from thyrofed.errors import ThyrofedError
from thyrofed.evaluation import QUERIES, evaluate


def internal(fed, models=2):
    return evaluate(fed, candidates(models), cohort="internal", held_out=None)


def by_site(assessment):
    return {row.site: row for row in assessment.evaluations if row.arm == "federated"}


def three_sites(patients=200, seed=0, **how):
    rng = np.random.default_rng(seed)
    return {name: draw(rng, patients, **how) for name in "abc"}


def test_a_sites_own_figures_are_exact():
    sites = three_sites(images=3)
    found = by_site(internal(federation(sites)))
    for name, (scores, labels, _) in [*sites.items(), ("all", joined(sites))]:
        row = found[name]
        assert (row.cases, row.positives) == (len(labels), labels.sum())
        assert row.patients == (600 if name == "all" else 200)
        assert row.auc == pytest.approx(
            roc_auc_score(labels, scores[0]), abs=1e-3 if name == "all" else 1e-12
        )
        assert row.sensitivity == pytest.approx((scores[0] >= 0.5)[labels].mean())
        assert row.brier == pytest.approx(brier_score_loss(labels, scores[0]))
        assert row.mean_probability == pytest.approx(scores[0].mean())


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"images": 5},
        {"scale": 0.001, "shift": 0.7},
        {"scale": 2, "shift": 22},
        {"scale": 2, "shift": -25},
    ],
    ids=["plain", "clustered", "timid", "sure of yes", "sure of no"],
)
def test_the_pooled_path_agrees_with_the_exact_one(how):
    sites = three_sites(**how)
    pooled, exact = internal(federation(sites)), internal(federation({"one": joined(sites)}))
    mine, reference = by_site(pooled)["all"], by_site(exact)["all"]
    assert [mine.auc, *mine.auc_ci] == pytest.approx([reference.auc, *reference.auc_ci], abs=1e-3)
    assert mine.sensitivity_ci == pytest.approx(reference.sensitivity_ci)
    assert mine.accuracy_ci == pytest.approx(reference.accuracy_ci)
    assert pooled.comparisons[0].z == pytest.approx(exact.comparisons[0].z, rel=0.02)
    assert pooled.comparisons[0].difference == pytest.approx(mine.auc - pooled.evaluations[4].auc)


def test_a_score_that_only_recognises_the_hospital_shows():
    def site(score, positives):
        return np.full((1, 100), score), np.arange(100) < positives, np.arange(100)

    assessment = internal(federation({"a": site(0.1, 10), "b": site(0.9, 90)}), models=1)
    assert {name: row.auc for name, row in by_site(assessment).items()} == pytest.approx(
        {"all": 0.9, "a": 0.5, "b": 0.5}
    )
    assert assessment.heterogeneity[0].within_site_auc == 0.5


def test_a_site_with_one_class_is_undefined_and_counts_in_the_pool():
    sites = three_sites() | {"benign": draw(np.random.default_rng(1), 300, prevalence=0, shift=1)}
    assessment = internal(federation(sites))
    found, (scores, labels, _) = by_site(assessment), joined(sites)
    assert (found["benign"].auc, found["benign"].auc_ci, found["benign"].sensitivity) == (None, None, None)
    assert 0 < found["benign"].specificity < 1
    assert found["all"].auc == pytest.approx(roc_auc_score(labels, scores[0]), abs=1e-3)
    assert assessment.heterogeneity[0].sites == 3


@pytest.mark.parametrize(
    ("sizes", "pooled_cases", "defined"),
    [((50, 50, 4), 100, True), ((50, 4, 4), 50, True), ((4, 4), 0, False)],
)
def test_small_sites_are_left_out_and_named(sizes, pooled_cases, defined):
    rng = np.random.default_rng(0)
    assessment = internal(federation({f"s{index}": draw(rng, size) for index, size in enumerate(sizes)}))
    small = [f"s{index}" for index, size in enumerate(sizes) if size < 5]
    found = by_site(assessment)
    assert [omission.site for omission in assessment.omissions] == small
    assert not set(small) & set(found)
    assert (found["all"].cases, found["all"].auc is not None) == (pooled_cases, defined)


def test_a_lone_site_is_never_asked_for_a_sum():
    fed = federation({"far": draw(np.random.default_rng(0), 60)}, split="train")
    found = by_site(evaluate(fed, candidates(2), cohort="external", held_out="far"))
    assert [(query.alone, query.group) for query in fed.asked] == [(True, "all")]
    assert found["all"] == found["far"].model_copy(update={"site": "all"})
    assert (found["all"].cases, found["all"].held_out, found["all"].cohort) == (60, "far", "external")


def test_neither_round_trips_nor_scoring_grow_with_the_candidates(monkeypatch):
    fed, scored = federation(three_sites(separations=[1.0] * 20)), []
    score = ReadScores.score
    monkeypatch.setattr(
        "tests.scored_sites.ReadScores.score", lambda *given: scored.append(1) or score(*given)
    )
    assert len(internal(fed, models=20).comparisons) == 19 * 4
    assert len(fed.asked) == 4
    assert len(scored) == 20 * 3
    assert {type(query) for query in fed.asked} <= set(QUERIES)


def test_labels_are_counted_only_in_bins_of_enough_patients():
    sites = three_sites(patients=15, images=12)
    fed = federation(sites, min_patients=7)
    assessment = internal(fed)
    scores, _, patients = joined(sites)
    labelled = [query for query in fed.asked if query.name in ("class-counts", "error-sums")]
    assert len(labelled) == 2
    for query in labelled:
        for row, edges in zip(scores, query.edges, strict=True):
            bins = np.digitize(row, edges.array)
            assert min(len(set(patients[bins == each])) for each in range(len(edges.array) + 1)) >= 7
            assert 0.5 in edges.array
    for curves in assessment.curves[1:4]:
        scores, labels, patients = sites[curves.site]
        steps = np.rint(np.array(curves.roc) @ [(~labels).sum(), labels.sum()]).astype(int)
        assert len(steps) > 2
        for step in np.split(patients[np.argsort(-scores[0])], steps[1:-1]):
            assert len(set(step)) >= 7


def test_curves_agree_with_the_figures():
    assessment = internal(federation(three_sites(patients=2000)))
    row, curves = assessment.evaluations[0], assessment.curves[0]
    x, y = np.transpose(curves.roc)
    assert np.trapezoid(y, x) == pytest.approx(row.auc, abs=1e-3)
    assert 8 <= len(curves.calibration) <= 10
    assert sum(each.cases * each.observed for each in curves.calibration) == pytest.approx(row.positives)


def test_a_score_that_is_not_a_number_is_not_ranked():
    sites = three_sites()
    sites["b"][0][0, 3] = np.nan
    with pytest.raises(ThyrofedError, match="no probability"):
        internal(federation(sites))


def test_models_that_rank_alike_do_not_differ():
    sites = {name: (scores[[0, 0]], *rest) for name, (scores, *rest) in three_sites().items()}
    assert {(test.difference, test.p) for test in internal(federation(sites)).comparisons} == {(0, 1)}
