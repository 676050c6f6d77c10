import pytest

from thyrofed.readers.cells import labels_of, mm_per_px_of, yes_or_no


@pytest.mark.parametrize(
    ("yes", "no"),
    [("1", "0"), ("1.0", "0.0"), ("YES", "No"), ("Malignant", "BENIGN"), ("True", "false"), ("恶性", "良性")],
)
def test_labels_as_people_write_them(yes, no):
    assert (yes_or_no(yes), yes_or_no(no)) == (True, False)


def test_only_answers_are_labels():
    values = {"patient": "1", "sex": "M", "malignant": "M", "lnm": "suspicious", "grade": "2", "type": "None"}
    assert labels_of(values) == {"malignant": True}


@pytest.mark.parametrize("text", ["0", "-1", "nan", "95", "0.1 mm"])
def test_impossible_scales_are_refused(text):
    with pytest.raises(ValueError, match="mm_per_px"):
        mm_per_px_of({"mm_per_px": text})
