"""The parts of the report that a paper takes over."""

import csv
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit, logit

from tests.report.sample_results import in_full, sample
from tests.report.test_page import HOSTILE, Page
from thyrofed.model import Model, save_model
from thyrofed.sections import Section
from thyrofed.stats.random_effects import random_effects
from thyrofed_server.report import gains, methods, publish
from thyrofed_server.report.findings import alarms
from thyrofed_server.report.trials import trials
from thyrofed_server.results import PrivacyRecord


@pytest.fixture(scope="module")
def rotated():
    return in_full(3, "each")


def figure(results, arm, site, cohort, **more):
    wanted = {"arm": arm, "site": site, "cohort": cohort} | more
    return [row.auc for row in results.evaluations if wanted.items() <= dict(row).items()]


def said(results):
    return " ".join(methods.paragraphs(results).values())


def test_the_summary_combines_the_held_out_aucs_on_the_logit_scale(rotated):
    rows = [trial.pooled for trial in trials(rotated) if trial.cohort == "external"]
    plain = random_effects([(logit(r.auc), np.ptp(r.auc_ci) / 3.92 / (r.auc * (1 - r.auc))) for r in rows])
    summary = rotated.summary("auc")
    assert [summary.estimate, *summary.ci, *summary.prediction] == pytest.approx(
        expit([plain.mean, *plain.interval, *plain.prediction]), abs=1e-4
    )
    assert f"A new center (prediction) {summary.prediction[0]:.3f} to" in Page(rotated).text
    assert rotated.with_assessments([]) == rotated


def test_two_centers_give_no_prediction_and_one_no_summary():
    two = sample(held_out=["lagos", "oslo"])
    assert (two.summary("auc").centers, two.summary("auc").prediction) == (2, None)
    assert "A new center (" not in Page(two).text
    assert sample(held_out=["oslo"]).summaries == ()


def test_the_matrix_never_shows_a_model_on_patients_who_trained_it(rotated):
    rows = {row[0]: row[1:] for row in gains.matrix(rotated).rows}
    assert rows["center-1 alone"] == (
        f"({figure(rotated, 'local:center-1', 'center-1', 'internal')[0]:.3f})",
        *(
            f"{figure(rotated, 'local:center-1', site, 'external')[0]:.3f}"
            for site in ("center-2", "center-3")
        ),
    )
    assert rows["Federated"][2] == f"{figure(rotated, 'federated', 'center-3', 'external')[0]:.3f}"


def test_a_sites_gain_is_its_mean_over_the_rotations_that_it_trained_in(rotated):
    row = gains.gains(trials(rotated), {}).rows[1]
    joined, alone = (figure(rotated, arm, "center-2", "internal") for arm in ("federated", "local:center-2"))
    assert len(joined) == 2
    assert row.value == pytest.approx(fmean(joined) - alone[0])
    assert row.interval[0] < row.value < row.interval[1]


def test_figures_tables_and_cards_are_saved(rotated, tmp_path):
    save_model(Model(tensors={}), rotated.study, tmp_path / "model" / "without-center-2")
    publish(rotated, tmp_path)
    names = {path.stem for path in (tmp_path / "figures").glob("*.svg")}
    assert {"auc-by-center", "flow-of-images", "decision-curve-center-3", "external-calibration"} <= names
    forest = " ".join(ElementTree.parse(tmp_path / "figures/auc-by-center.svg").getroot().itertext())
    assert "synthetic data" in forest
    assert f"{rotated.summary('auc').estimate:.3f}" in forest
    with (tmp_path / "tables/records/summaries.csv").open() as file:
        assert float(next(csv.DictReader(file))["prediction_low"]) == rotated.summary("auc").prediction[0]
    card = (tmp_path / "model/without-center-2/MODEL_CARD.md").read_text()
    assert f"{rotated.validation_auc('center-2'):.3f}" in card
    assert "At center-2, which took no part" in card
    assert "center-2 (" not in card
    assert "center-1 (" in card


def test_names_stay_text_in_every_file(tmp_path):
    sections = [Section(title=title, columns=("a", "a"), rows=(("=1+1", 2),)) for title in ("../../x", "..X")]
    results = sample([HOSTILE + "\x01", "b", "c"], ["c"], study={"target": "[a](b)<i>"}, sections=sections)
    save_model(Model(tensors={}), results.study, tmp_path / "run" / "model")
    publish(results, tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    for path in tmp_path.rglob("*.svg"):
        assert not any("script" in element.tag for element in ElementTree.parse(path).iter())
    assert [path.read_text().split()[-1] for path in tmp_path.glob("run/tables/x*.csv")] == ["'=1+1,2"] * 2
    assert r"\[a\](b)\<i\>" in (tmp_path / "run/model/MODEL_CARD.md").read_text()


def test_the_methods_tell_what_ran_and_not_what_was_asked():
    strategy = {"name": "fedprox", "mu": 0.1}
    results = sample(held_out=["oslo"], study={"strategy": strategy}, versions={"torch": "9.1"})
    for words in (
        "fedprox (mu 0.1)",
        "8 rounds",
        "round 8 of",
        "absent from 2 of 8",
        "held oslo",
        "torch 9.1",
    ):
        assert words in said(results)
    assert "pooled data" in said(results)
    assert "own center's BatchNorm" in said(sample(study={"strategy": "fedbn"}))
    kept = tuple(row for row in results.evaluations if row.arm != "pooled")
    assert "pooled data" not in said(results.model_copy(update={"evaluations": kept}))
    assert "No threshold could be chosen" in said(sample(threshold=0.5))
    assert "aggregation was off" in said(sample(study={"masking": False}))
    spent = PrivacyRecord(
        site="oslo", epsilon=7.5, epsilon_total=9, delta=1e-5, covered_patients=400, uncovered_patients=9
    )
    assert "at epsilon 7.50 or less" in said(sample(study={"privacy": {"epsilon": 8}}, privacy=[spent]))


def test_a_validation_claims_no_training():
    earlier = {"digest": "ab" * 32, "threshold": 0.45, "trained": {"oslo": ["0" * 32]}}
    results = sample(held_out=["oslo"], study={"model": earlier}, rounds=[])
    external = {
        name: tuple(
            row for row in getattr(results, name) if (row.cohort, row.arm) == ("external", "federated")
        )
        for name in ("evaluations", "curves")
    }
    text = Page(results.model_copy(update=external | {"comparisons": (), "sites": results.sites[2:]})).text
    assert "Nothing was trained: model abababababab" in text
    assert "At oslo, on patients who took no part in training" in text
    assert not any(
        words in text for words in ("We developed", "compare: [local]", "One site trained", "rounds")
    )


def test_many_rotations_raise_few_alarms():
    names = [f"s{number}" for number in range(8)]
    results = sample(names, names, how={name: {"patients": 20, "shift": 9} for name in names})
    constant = [alarm for alarm in alarms(results, trials(results)) if alarm.startswith("Constant")]
    assert len(constant) == 3
    assert "6 more like it" in constant[1]
    assert "in every rotation" in constant[2]
