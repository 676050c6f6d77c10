import pytest

from tests.llr_rf.bench import system_with
from thyrofed.errors import InputError
from thyrofed.study import Study
from thyrofed.systems import system_for

PRIVATE = {"epsilon": 3}


@pytest.mark.parametrize("keys", [{}, {"preset": "paper"}, {"privacy": PRIVATE}, {"features": ["Age", "x"]}])
def test_a_completed_study_completes_to_itself(keys):
    study = system_with(**keys).study
    assert system_for(Study.model_validate_json(study.model_dump_json())).study.digest == study.digest


def test_the_paper_preset_is_as_published_unless_overridden():
    options = system_with(preset="paper", folds=5).options
    assert (options.repeats, options.trees, options.mtry[0], options.folds) == (100, 500, 2, 5)


def test_features_may_be_a_list_or_a_mapping():
    listed = ["x", {"name": "y", "kind": "number"}, {"name": "z", "categories": ["a", "b"]}]
    mapped = {"x": None, "Y": "number", "z": ["a", "b"]}
    assert system_with(features=listed).study == system_with(features=mapped).study


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": ["age", "Age"]}, "'age' is listed twice"),
        ({"features": ["malignant"]}, "is the target"),
        ({"features": ["patient"]}, "not a characteristic"),
        ({"features": {"x": ["a", "A"]}}, "a category twice"),
        ({"features": {"x": ["a", "unknown"]}}, "means a missing value"),
        ({"tress": 3}, "Did you mean 'trees'"),
        ({"model": "nearest-neighbours"}, "needs the training rows"),
        ({"privacy": PRIVATE, "model": "forest"}, "forest cannot be had under `privacy`"),
        ({"privacy": PRIVATE, "comparisons": ["logistic", "svm", "lda"]}, "svm, lda cannot be had"),
        ({"privacy": PRIVATE, "trees": 5}, "trees cannot be had"),
    ],
)
def test_wrong_options_are_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        system_with(**keys)
