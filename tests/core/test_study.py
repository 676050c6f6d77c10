import pytest

from thyrofed.errors import InputError
from thyrofed.study import load_study

pytestmark = pytest.mark.usefixtures("toy")

CLEAN = "system: toy\nsites: [a, b]\nprivacy: {epsilon: 8, delta: 1.0e-5}\n"


def load(tmp_path, text, *overrides, encoding="utf-8"):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return load_study(tmp_path / "study.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (
            "system: toy\nsites:\n- b\n- a\nprivacy:\n  epsilon: '8'\n  delta: 1e-5\ntarget: Malignant\n",
            "ascii",
        ),
    ],
)
def test_a_study_is_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding=encoding).digest == load(tmp_path, CLEAN).digest


def test_names_that_yaml_would_convert_stay_as_typed(tmp_path):
    assert load(tmp_path, "system: toy\nsites: [no, 007, 1e3]").sites == ("007", "1e3", "no")


def test_overrides_reach_nested_keys(tmp_path):
    study = load(tmp_path, CLEAN, "privacy.epsilon=2", "held_out=a")
    assert (study.privacy.epsilon, study.privacy.delta, study.held_out) == (2, 1e-5, ("a",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "privcy: {epsilon: 1}", "Did you mean 'privacy'"),
        (CLEAN + "privacy: null", "line 4: not valid YAML: 'privacy' is given twice"),
        ("system: toy\nprivacy:\nseed: 1", "privacy"),
        ("system: toy\nprivacy: {epsilon: 0}", "privacy.epsilon"),
        ("system: toy\nsites: [../a]", "not a valid name"),
        ("system: toy\nheld_out: [each, a]", "each"),
        ("system: clasifier", "Did you mean 'classifier'"),
        ("system: toy\n\tseed: 1", "line 2"),
        ("", "key: value"),
    ],
)
def test_a_wrong_study_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)
