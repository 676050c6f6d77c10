import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.core.test_export import exported
from tests.edlc_tn.bench import TINY, edlc_tn, outlined
from tests.plain_federation import PlainFederation
from tests.ptc_mas.bench import cases, sites, view
from tests.ptc_mas.test_system import by_title
from thyrofed.model import save_model
from thyrofed.query import Mechanism
from thyrofed.systems.base import Outcome
from thyrofed.systems.edlc_tn import members
from thyrofed.systems.edlc_tn.overlap import SiteOverlap
from thyrofed.systems.nodules import part
from thyrofed.systems.nodules.queries import FinderRound, MemberRound, PrivateFinderRound, PrivateMemberRound

MEMBERS = TINY["members"]


def test_it_learns_to_outline_and_to_judge(trained):
    system, fed, outcome = trained
    unseen = view(system, cases(60, 99, annotated=False))
    assert list(outcome.members) == [*MEMBERS, "average", "competition", "vote", "test_nfnet"]
    assert roc_auc_score(unseen.labels, system.score(outcome.members["average"], unseen)) > 0.75
    rows = by_title(system.describe(fed, outcome))["Segmentation: test patients"]
    assert [(row["Site"], row["Against"], row["Scans"]) for row in rows] == [
        ("a", "outlines", 12),
        ("d", "outlines", 6),
        ("all", "outlines", 18),
        ("b", "boxes", 12),
    ]
    assert rows[2]["Dice"] == pytest.approx((12 * rows[0]["Dice"] + 6 * rows[1]["Dice"]) / 18)
    assert rows[2]["Dice"] > max(0.75, rows[2]["IoU"])


def test_the_final_model_is_the_majority_of_its_members_and_holds_no_rival(trained):
    system, _, outcome = trained
    unseen = view(system, cases(60, 99, annotated=False))

    def says(model):
        return system.score(model, unseen) >= model.threshold

    votes = np.sum([says(outcome.members[name]) for name in MEMBERS], axis=0)
    assert {1, 2} <= set(votes)
    assert np.array_equal(says(outcome.model), votes >= 2)
    assert not any("nfnet" in key for key in outcome.model.tensors)


def test_annotations_reach_no_score_and_no_classifier(trained):
    system, fed, outcome = trained
    marked, bare = outlined(cases(6, 98)), cases(6, 98, annotated=False)
    assert np.array_equal(*(system.score(outcome.model, view(system, own)) for own in (marked, bare)))
    for query in (x for x in fed.asked if isinstance(x, MemberRound) and x.number == 0):
        assert np.array_equal(*(query.answer(view(system, own)).change for own in (marked, bare)))


def test_where_nothing_is_found_the_case_counts_and_the_members_still_train(trained, monkeypatch):
    system, fed, outcome = trained
    monkeypatch.setattr(system.finder, "find", lambda _, new, __: [((),)] * len(new))
    held_out = PlainFederation(system, {"x": outlined(cases(7, 96))})
    tables = by_title(system.describe_external(held_out, Outcome(outcome.model)))
    assert tables["Images with no nodule found: held out"][0]["No nodule found"] == 7
    assert [(row["Scans"], row["Dice"]) for row in tables["Segmentation: held out"]] == [(7, 0)]
    assert not system.score(outcome.model, view(system, cases(3, 97))).any()
    for query in (x for x in fed.asked if isinstance(x, MemberRound) and x.number == 0):
        assert np.isfinite(query.answer(view(system, cases(5, 97))).loss)


def test_too_few_outlines_among_boxes_do_not_leave(trained):
    system, _, outcome = trained
    query = SiteOverlap(group="test", weights=system.finder.own(outcome.model.tensors))
    of_outlines, of_boxes = query.answer(view(system, outlined(cases(4, 91)) + cases(5, 92)))
    assert not of_outlines.any()
    assert of_boxes[0, 1] == 5


def test_outlines_weigh_more_than_boxes():
    system = edlc_tn(
        {"segmenter": TINY["segmenter"] | {"outline_repeats": 3}}, {"segmenter": {"fine_tune": 0}}
    )
    query = FinderRound(part="segmenter", weights=system.finder.network.start, number=0)
    assert query.answer(view(system, outlined(cases(2)) + cases(3, 1))).weight == 2 * 3 + 3


def test_a_densenet_sees_the_mask_moved_as_its_scan_is(trained, monkeypatch):
    system, _, outcome = trained
    member, seen = system.members["densenet-masked"], []
    pixels = torch.zeros(1, 1, 20, 20, dtype=torch.uint8)
    pixels[..., 4:12, 3:9] = 255
    monkeypatch.setattr(
        members.DenseMember, "_pixels", lambda _, own, __: [pixels.repeat(1, 2, 1, 1)] * len(own)
    )
    monkeypatch.setattr(member.network.module, "forward", lambda *both: seen.extend(both) or torch.zeros(8))
    weights = outcome.model.tensors
    member.lesson(weights, system.found(weights, cases(8, 93)), system.memory).loss(np.arange(8))
    images, masks = seen
    assert torch.equal(images > 0.5, masks > 0)
    assert len(masks.unique(dim=0)) > 4


def test_training_on_starts_from_the_model_and_needs_no_annotations(trained):
    model, system = trained[2].model, edlc_tn()
    bare = {name: cases(6, seed, annotated=False) for seed, name in enumerate("ab")}
    for own, finder in ((sites(train=6), {"segmenter.trained"}), (bare, set())):
        later = system.train_on(PlainFederation(system, own), model).model
        assert later.tensors.keys() == model.tensors.keys()
        changed = {key for key, blob in later.tensors.items() if blob.digest != model.tensors[key].digest}
        assert changed == {f"{name}.trained" for name in MEMBERS} | finder


def test_under_privacy_a_patient_adds_one_clipped_gradient_and_changes_nobody_elses(monkeypatch):
    monkeypatch.setattr(part.secrets, "randbits", lambda _: 7)
    step = {"rounds": 1, "steps": 1, "head_rate": 1}
    options = {"members": "in-mask", "segmenter": TINY["segmenter"] | {"outline_repeats": 3}}
    system = edlc_tn(options, step | {"segmenter": step}, privacy={"epsilon": 8})
    weights = system.finder.network.start | system.members["in-mask"].network.start
    others, many = outlined(cases(3)), [replace(case, patient="!") for case in cases(10, 1)]
    for kind, name in ((PrivateFinderRound, "segmenter"), (PrivateMemberRound, "in-mask")):
        query = kind(part=name, weights=weights, number=0)
        without, alone, together = (
            query.answer(replace(view(system, own, mechanism=Mechanism()), declared_patients=10)).change
            for own in (others, many, others + many)
        )
        assert 0 < np.linalg.norm(alone) <= 1.001 / 10
        assert together == pytest.approx(without + alone, abs=1e-5)


def test_predict_gives_a_raw_image_the_studys_score_and_an_outline(trained, thyrofed, tmp_path):
    system, _, outcome = trained
    (case,) = cases(1, 95)
    Image.fromarray(case.scans[0].pixels).save(tmp_path / "scan.png")
    save_model(outcome.model, system.study, tmp_path / "model")
    assert (
        thyrofed("predict", tmp_path / "model", tmp_path / "scan.png", "--out", tmp_path / "out.csv").status
        == 0
    )
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    models = {"probability": outcome.model} | {f"probability_{x}": outcome.members[x] for x in MEMBERS}
    for column, model in models.items():
        assert float(row[column]) == pytest.approx(system.score(model, view(system, [case]))[0], abs=1e-4)
    red, green, _ = np.asarray(Image.open(row["overlay"]), int).T
    assert (green - red > 100).any()


def test_onnx_leads_from_the_scan_to_the_same_probability(trained, thyrofed, tmp_path):
    system, _, outcome = trained
    model, (case,) = system.model_of(outcome.model.tensors, MEMBERS[:2]), cases(1, 94)
    sessions = exported(thyrofed, model, system.study, tmp_path)
    image = system.finder.image(case, 0, system.memory).numpy()
    _, features = sessions["segmenter"].run(None, {"images": image})
    (pixels,) = system.members["densenet-masked"]._pixels(system.found(model.tensors, [case]), system.memory)
    both = (torch.cat([pixels, pixels.flip(-1)])[..., 2:-2, 2:-2] / 255).numpy()
    logits = [
        sessions["in-mask"].run(None, {"features": features})[0].mean(),
        sessions["densenet-masked"]
        .run(None, {"images": both[:, :1], "masks": both[:, 1:].round()})[0]
        .mean(),
    ]
    assert expit(logits).mean() == pytest.approx(system.score(model, view(system, [case]))[0], abs=2e-3)
