import pytest

from thyrofed.errors import InputError
from thyrofed.study import load_study
from thyrofed.systems.frozen_triage.settings import resolve
from thyrofed.systems.frozen_triage.tree import PAPER_TREE, follow, scaled


@pytest.mark.parametrize(
    ("probability", "area", "diameter", "perimeter", "verdict"),
    [
        (0.5, 300, 50, 200, "malignant"),
        (0.9, 300.1, 20, 60, "review"),
        (0.49, 400, 7, 35, "benign"),
        (0.1, 1, 7.1, 15, "review"),
        (0.1, 1, 3, 35.1, "review"),
    ],
)
def test_the_default_tree(probability, area, diameter, perimeter, verdict):
    measures = {
        "probability": probability,
        "area_mm2": area,
        "diameter_mm": diameter,
        "perimeter_mm": perimeter,
    }
    assert follow(PAPER_TREE, measures)[0] == verdict


def test_scaling_squares_the_area_and_keeps_the_probability():
    tree = scaled(PAPER_TREE, 0.1)
    assert (tree.cut, tree.above.cut, tree.below.cut, tree.below.below.cut) == (0.5, 3, 0.7, 3.5)


def study_with(tmp_path, text):
    (tmp_path / "study.yaml").write_text(f"system: frozen-triage\n{text}")
    return load_study(tmp_path / "study.yaml")


def test_a_study_can_give_its_own_tree(tmp_path):
    study = study_with(
        tmp_path,
        "options: {triage: {measure: probability, cut: 0.7, above: malignant,"
        " below: {measure: probability, cut: 0.2, above: review, below: benign}}}",
    )
    assert follow(resolve(study)[0].triage, {"probability": 0.5}) == (
        "review",
        "probability < 0.7, probability >= 0.2",
    )
    (tmp_path / "resolved.yaml").write_text(study.as_yaml())
    assert load_study(tmp_path / "resolved.yaml").digest == study.digest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("privacy: {epsilon: 8}", "privacy: frozen-triage has no differentially private form"),
        ("target: lnm", "not 'lnm'"),
        ("options: {triage: {measure: area_mm2, cut: 1, above: review, below: benign}}", "must begin with"),
        ("options: {triage: {measure: probability, cut: 0.5, above: cancer, below: benign}}", "'cancer'"),
    ],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        study_with(tmp_path, text)
