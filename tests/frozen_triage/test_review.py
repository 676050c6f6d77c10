"""Refitting and the report, on made-up findings in place of heatmaps."""

import numpy as np
import pytest
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score

from tests.plain_federation import PlainFederation
from thyrofed.blobs import Blob
from thyrofed.cases import Case
from thyrofed.model import Model
from thyrofed.readers.slides.cells import SUBTYPES
from thyrofed.study import Study
from thyrofed.systems.frozen_triage.findings import Examiner, Finding, triage
from thyrofed.systems.frozen_triage.report import result_sections
from thyrofed.systems.frozen_triage.review import refit
from thyrofed.systems.frozen_triage.system import FrozenTriage
from thyrofed.systems.frozen_triage.tree import PAPER_TREE

MODEL = Model(tensors={"unet": Blob([0.0])}, settings={"triage": PAPER_TREE.model_dump()})
USUAL = ["NG"] * 9 + ["PTC"] * 7 + ["TAL", "TAL", "TFCN", "other BTL"]


class Slide:
    lesion, mpp = (), 2

    def __init__(self, subtype, rng):
        self.slide = self
        logit = {"NG": -2.5, "PTC": 2.5, "other BTL": -1}.get(subtype, 0) + rng.normal(0, 1.5)
        mm = rng.lognormal({"NG": 0, "PTC": 1.3}.get(subtype, 2), 0.4)
        sizes = {"diameter_mm": mm, "area_mm2": 0.7 * mm**2, "perimeter_mm": 3.5 * mm}
        self.finding = Finding({"peak": 1 / (1 + np.exp(-logit)), **sizes}, 0, np.array([3.0, 4.0]))


@pytest.fixture
def federation(monkeypatch):
    monkeypatch.setattr(Examiner, "findings", lambda _, cases: [case.slide.finding for case in cases])

    def build(subtypes, split, sites=3):
        rng = np.random.default_rng(0)
        cases = [
            Case(
                str(n),
                str(n),
                split,
                {"malignant": SUBTYPES[kind]},
                {"subtype": kind},
                slide=Slide(kind, rng),
            )
            for n, kind in enumerate(subtypes)
        ]
        system = FrozenTriage(Study(name="a", system="frozen-triage"))
        return PlainFederation(system, {str(n): cases[n::sites] for n in range(sites)}), cases

    return build


def by_hand(cases, tree):
    """For each slide: its score, label and subtype, and whether it is wrong, due and reviewed."""
    scores = np.array([case.slide.finding.features["peak"] for case in cases])
    labels, kinds = (
        np.array([c.labels["malignant"] for c in cases]),
        np.array([c.values["subtype"] for c in cases]),
    )
    wrong = (scores >= 0.5) != labels
    sent = [
        triage(tree, score, case.slide.finding)[0] == "review"
        for score, case in zip(scores, cases, strict=True)
    ]
    return scores, labels, kinds, wrong, wrong | np.isin(kinds, ["TAL", "TFCN"]), np.array(sent)


@pytest.mark.parametrize("sites", [1, 3])
def test_the_report_agrees_with_counting_by_hand(federation, sites):
    fed, cases = federation(USUAL * 20, "test", sites)
    scores, labels, kinds, wrong, due, sent = by_hand(cases, PAPER_TREE)
    common = np.isin(kinds, ["NG", "PTC"])
    figures, errors = ({row[0]: row[1:] for row in part.rows} for part in result_sections(fed, MODEL, "test"))
    assert [row[0] for row in figures.values()] == pytest.approx(
        [
            roc_auc_score(labels, scores),
            roc_auc_score(labels[common], scores[common]),
            0.75,
            sent[due].mean(),
            due[sent].mean(),
            1 - sent.mean(),
            wrong[~sent].mean(),
        ],
        abs=0.002,
    )
    assert list(errors) == ["NG", "PTC", "other BTL", "TAL", "TFCN", "all rare"]
    for name, own in (("TAL", kinds == "TAL"), ("all rare", ~common)):
        table = [[wrong[part].sum(), (~wrong[part]).sum()] for part in (own, common)]
        assert errors[name][:2] == (own.sum(), wrong[own].sum())
        assert errors[name][-1] == pytest.approx(fisher_exact(table).pvalue)


def test_a_few_rare_patients_are_not_singled_out(federation):
    fed, _ = federation(["NG", "PTC"] * 15 + ["TAL"] * 2, "test")
    figures, errors = result_sections(fed, MODEL, "test")
    assert [row[:2] for row in errors.rows] == [("NG", 15), ("PTC + TAL", 17)]
    assert figures.rows[1][:2] == ("AUC, without rare subtypes", None)


def test_refitting_reaches_the_recall_and_a_lower_one_costs_fewer_reviews(federation):
    fed, cases = federation(USUAL * 20, "validation")
    reviews = []
    for wanted in (0.5, 0.75, 0.9):
        tree, stated = refit(fed, MODEL, wanted)
        *_, due, sent = by_hand(cases, tree)
        assert sent[due].mean() == pytest.approx(stated)
        assert wanted <= stated < wanted + 0.1
        reviews.append(sent.sum())
    assert reviews[0] < reviews[1] < reviews[2]
    assert {query.group for query in fed.asked} == {"validation"}
