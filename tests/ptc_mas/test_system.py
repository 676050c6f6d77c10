from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.plain_federation import PlainFederation
from tests.ptc_mas.bench import TINY, cases, ptc_mas, sites, view
from thyrofed.blobs import Blob
from thyrofed.cases import Nodule
from thyrofed.errors import InputError
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.systems.base import Outcome
from thyrofed.systems.nodules import member
from thyrofed.systems.nodules.queries import FinderRound, MemberRound
from thyrofed.systems.ptc_mas.anchors import ANCHORS


def by_title(sections):
    return {x.title: [dict(zip(x.columns, row, strict=True)) for row in x.rows] for x in sections}


def test_it_learns_to_find_and_to_judge(trained):
    system, fed, outcome = trained
    unseen = view(system, cases(60, 99, annotated=False))
    assert roc_auc_score(unseen.labels, system.score(outcome.model, unseen)) > 0.8
    assert list(outcome.members) == ["test_resnet", "test_nfnet", "method-II"]
    tables = by_title(system.describe(fed, outcome))
    detection = tables["Nodule detection: test patients"]
    assert [(row["Site"], row["Nodules"]) for row in detection] == [("a", 20), ("b", 20), ("all", 40)]
    assert detection[-1]["AP"] > 0.6
    crops = tables["Method III against Method II: test patients"]
    assert [row["Model"] for row in crops] == ["test_resnet", "test_nfnet", "soft vote"]
    assert crops[-1]["Difference"] == pytest.approx(
        crops[-1]["AUC, Method III"] - crops[-1]["AUC, Method II"]
    )
    assert {type(query) for query in fed.asked if query.name[-5:] == "round"} <= set(system.queries)


def test_the_vote_is_the_mean_of_the_networks_probabilities(trained):
    system, _, outcome = trained
    unseen = view(system, cases(6, 99))
    each = [system.score(outcome.members[name], unseen) for name in ("test_resnet", "test_nfnet")]
    assert not np.allclose(*each)
    assert system.score(outcome.model, unseen) == pytest.approx(np.mean(each, axis=0))


def test_annotations_reach_no_score_and_no_classifier(trained):
    system, fed, outcome = trained
    marked, bare = cases(8, 98), cases(8, 98, annotated=False)
    wrong = [
        replace(x, digest=f"{x.digest}!", scans=(replace(x.scans[0], nodules=(Nodule((0, 0, 9, 9)),)),))
        for x in marked
    ]
    query = next(query for query in fed.asked if isinstance(query, MemberRound))
    for other in (bare, wrong):
        scores = [system.score(outcome.model, view(system, own)) for own in (marked, other)]
        assert np.array_equal(*scores)
        assert np.array_equal(*(query.answer(view(system, own)).change for own in (marked, other)))


def test_a_case_in_which_nothing_is_found_is_counted_and_ranks_lowest(trained):
    _, _, outcome = trained
    blind = ptc_mas({"detector": TINY["detector"] | {"confidence": 1}})
    assert not blind.score(outcome.model, view(blind, cases(3, 97))).any()
    held_out = PlainFederation(blind, {"x": cases(7, 96)})
    tables = by_title(blind.describe_external(held_out, Outcome(outcome.model)))
    assert tables["Images with no nodule found: held out"] == [
        {"Site": "x", "Images": 7, "No nodule found": 7}
    ]
    assert tables["Nodule detection: held out"][0]["Recall"] == 0


def test_cross_validation_counts_every_training_image_once():
    system = ptc_mas(
        {"folds": 2, "networks": "test_resnet"}, {"rounds": 1, "fine_tune": 0, "detector": {"rounds": 1}}
    )
    fed = PlainFederation(system, sites(train=11))
    section = system.describe(fed, system.run(fed))[-1]
    assert section.columns == ("Model", "Fold 1", "Fold 2", "Mean")
    assert "on 22 training images" in section.text
    parts = [query.part for query in fed.asked if isinstance(query, MemberRound)]
    assert parts == ["test_resnet", "test_resnet-fold-1", "test_resnet-fold-2"]


def test_training_on_starts_from_the_model(trained):
    model, system = trained[2].model, ptc_mas()
    fed = PlainFederation(system, sites(train=6))
    later = system.train_on(fed, model).model
    first = next(query for query in fed.asked if isinstance(query, FinderRound))
    assert first.weights == system.finder.own(model.tensors)
    assert later.tensors.keys() == model.tensors.keys()
    changed = {key for key, blob in later.tensors.items() if blob.digest != model.tensors[key].digest}
    assert changed == {"detector.trained", "test_resnet.trained", "test_nfnet.trained"}
    with pytest.raises(InputError, match="fine_tune"):
        ptc_mas(training={"fine_tune": 0}).train_on(fed, model)


def test_training_on_without_boxes_keeps_the_detector(trained):
    model, system = trained[2].model, ptc_mas()
    later = system.train_on(PlainFederation(system, {"a": cases(6, annotated=False)}), model).model
    assert system.finder.own(later.tensors) == system.finder.own(model.tensors)
    assert later.digest != model.digest


def test_an_unknown_scale_is_never_guessed():
    (case,) = cases(1)
    unscaled = replace(case, scans=(replace(case.scans[0], mm_per_px=None),))
    for options in ({}, {"crop": "II", "compare_crops": "III"}):
        with pytest.raises(InputError, match=r"mm_per_px.*options.scale: pixels"):
            ptc_mas(options).usable(unscaled)
    assert ptc_mas({"scale": "pixels"}).usable(unscaled)
    assert ptc_mas({"crop": "II"}).usable(unscaled)
    assert ptc_mas().annotated(replace(unscaled, labels={}))  # the detector needs no scale


def test_the_paper_preset_builds_its_networks_and_takes_a_step(monkeypatch):
    monkeypatch.setattr(member, "SPECKLE_SCANS", 2)
    options = {"pretrained": False, "size": 64, "detector": {"size": 64}}
    system = system_for(Study(name="t", system="ptc-mas", preset="paper", options=options))
    assert system.options.voters("III") == ["densenet121", "resnet101", "googlenet"]
    assert (system.study.training["rate"], system.study.training["weight_decay"]) == (1e-4, 0.003)
    anchors = np.linspace((0.1, 0.1), (0.5, 0.5), 9, dtype=np.float32)
    weights, site = system.finder.network.start | {ANCHORS: Blob(anchors)}, view(system, cases(2))
    for name in ("detector", *system.options.voters("III")):
        start = weights | ({} if name == "detector" else system.members[name].network.start)
        update = (FinderRound if name == "detector" else MemberRound)(
            part=name, weights=start, number=0
        ).answer(site)
        assert np.isfinite(update.loss)
        assert update.change.size > 5e6
        assert update.change.any()
