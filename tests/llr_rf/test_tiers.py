import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from thyrofed.stats.auc import auc
from thyrofed.stats.bins import bin_of
from thyrofed.systems.llr_rf.ranking import Ranker, ScorePatients
from thyrofed.systems.llr_rf.regressions import logistic
from thyrofed.systems.llr_rf.scoring import Fitted, is_abnormal
from thyrofed.systems.llr_rf.tiers import (
    OwnTiers,
    advice,
    gather,
    in_order,
    tier_of,
    tier_rates,
    with_cut_offs,
)


@pytest.fixture(scope="module")
def model(bench):
    tensors = bench.complete(logistic(bench.regression))
    plain = Fitted(kind="logistic", encoding=bench.encoding).model(
        tensors | {"plain": tensors["coefficients"]}
    )
    return with_cut_offs(plain, [bench.complete(gather(plain, "train", Ranker.of(bench.fed)))])


@pytest.fixture(scope="module")
def scores(bench, model):
    return bench.system.score(model, bench.view)


def test_cut_offs_agree_with_those_of_the_pooled_scores(bench, model, scores):
    benign = scores[~bench.y]
    means = np.random.default_rng(0).choice(benign, (2000, len(benign))).mean(axis=1)
    assert Fitted.of(model).tiers[0] == pytest.approx(np.quantile(means, 0.025), abs=0.005)
    false_alarms, hits, _ = roc_curve(bench.y, scores)
    called = scores >= model.threshold
    distance = np.hypot(called[~bench.y].mean(), 1 - called[bench.y].mean())
    assert distance < np.hypot(false_alarms, 1 - hits).min() + 0.01


def test_merged_bins_hold_enough_patients_and_give_both_aucs(bench, model, scores):
    (ranking,) = bench.complete(Ranker.of(bench.fed).rank(model, "train"))
    bins = bin_of(scores, ranking.edges)
    assert min(bench.patients(bins == number) for number in range(len(ranking.edges) + 1)) >= 5
    kept = ~is_abnormal(model, bench.table, bench.y)
    assert auc(ranking.counts) == pytest.approx(roc_auc_score(bench.y, scores), abs=0.002)
    assert auc(ranking.ordinary) == pytest.approx(roc_auc_score(bench.y[kept], scores[kept]), abs=0.002)
    assert auc(ranking.ordinary) > auc(ranking.counts) + 0.03


def test_a_site_that_is_alone_gives_no_bin_under_the_minimum(bench, model):
    fine, merged = (
        ScorePatients(model=model, by_repeat=False, merge_to=least).answer(bench.view) for least in (None, 5)
    )
    assert fine[fine > 0].min() <= 1
    assert merged[merged > 0].min() > 4.999
    assert merged.sum() == pytest.approx(600)


def test_rates_are_those_of_the_rows_and_a_thin_tier_is_joined(bench, model, scores):
    thin = np.sort(scores)[[200, 202, 500]]
    model = Fitted.of(model).model_copy(update={"tiers": tuple(thin.tolist())}).model(model.tensors)
    rates = bench.complete(tier_rates(model, "train", 5))
    assert [rate.tiers for rate in rates] == [(0,), (1, 2), (3,)]
    own = OwnTiers(model=model)
    assert own.unpack(own.answer(bench.view)) == (rates, [])
    for rate in rates:
        inside = np.isin(tier_of(scores, model), rate.tiers)
        assert (rate.nodules, rate.malignant) == (inside.sum(), bench.y[inside].sum())
        assert rate.interval[0] < bench.y[inside].mean() < rate.interval[1]


@pytest.mark.parametrize(
    ("lower", "upper", "cuts"),
    [
        (0.265, 0.784, (0.265, 0.5, 0.784)),
        (0.6, 0.8, (0.5, 0.5, 0.8)),
        (0.1, 0.3, (0.1, 0.3, 0.5)),
        (0.4, 0.3, (0.3, 0.3, 0.5)),
    ],
)
def test_cut_offs_that_come_out_of_order(lower, upper, cuts):
    assert in_order(lower, upper) == cuts


def test_biopsy_is_advised_only_by_a_model_of_malignancy():
    assert "FNA" in advice(3, "malignant")
    assert "FNA" not in advice(3, "lnm")
