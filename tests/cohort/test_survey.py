import shutil

import numpy as np
import pytest

from tests.readers.samples import append, dicom, save, screen, table_site, write_site
from thyrofed_client.cohort import load_cohort
from thyrofed_client.cohort.survey import take_survey


def one_of(cohort, side):
    return next(patient for patient, own in cohort.patients.items() if own == side)


def causes(survey):
    return {finding.case: finding.cause for finding in survey.contents.listing.excluded}


def test_a_bad_file_is_reported_and_its_patient_still_counts(tmp_path):
    whole = load_cohort(table_site(tmp_path / "whole"), "ultrasound")
    site = table_site(tmp_path / "broken")
    (tmp_path / "broken/3.png").write_bytes(b"\x89PNG")
    (tmp_path / "broken/4.png").unlink()
    survey = take_survey(site, "ultrasound")
    assert (list(causes(survey)), len(survey.cases)) == (["3.png", "4.png"], 18)
    assert survey.cohort.patients == whole.patients
    assert (whole.excluded, survey.cohort.excluded) == ((), (("p3", "unreadable"), ("p4", "unreadable")))


@pytest.mark.parametrize("order", [("features", "ultrasound"), ("ultrasound", "features")])
def test_a_patient_is_on_one_side_in_every_modality(tmp_path, order):
    def sides(folder, order):
        site = table_site(folder, features={"table": "f.csv"})
        (folder / "f.csv").write_text("patient,malignant\n" + "".join(f"p{n},1\n" for n in range(10, 40)))
        return {modality: load_cohort(site, modality).patients for modality in order}

    found = sides(tmp_path / "a", order)
    assert all(found["features"][f"p{n}"] == found["ultrasound"][f"p{n}"] for n in range(10, 20))
    assert found == sides(tmp_path / "b", order[::-1])


@pytest.mark.parametrize(("source", "target"), [("test", "train"), ("train", "test")])
def test_a_frame_changed_into_a_duplicate_is_the_one_excluded(tmp_path, source, target):
    site = table_site(tmp_path)
    before = load_cohort(site, "ultrasound")
    original, changed = (f"{one_of(before, side)[1:]}.png" for side in (source, target))
    shutil.copy(tmp_path / original, tmp_path / changed)
    survey = take_survey(site, "ultrasound")
    assert causes(survey) == {changed: f"It is in {target}, and duplicates {original} in {source}."}
    assert {case.digest for case in survey.cohort.cases} < {case.digest for case in before.cases}
    (tmp_path / original).unlink()  # whatever becomes of the original, the copy stays out
    assert changed in causes(take_survey(site, "ultrasound"))


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_new_id_for_a_known_frame_keeps_its_side(tmp_path, side):
    site = table_site(tmp_path)
    old = one_of(load_cohort(site, "ultrasound"), side)
    table = tmp_path / "cases.csv"
    table.write_text(table.read_text().replace(f"{old},", "corrected,"))
    assert load_cohort(site, "ultrasound").patients["corrected"] == side


def test_the_tables_own_splits_are_kept_without_leaks(tmp_path):
    site = table_site(tmp_path, 4)
    table = tmp_path / "cases.csv"
    table.write_text(
        "patient,image,split\na,0.png,Train\na,1.png,test\nb,2.png,val\nc,2.png,train\nd,3.png,train\n"
    )
    survey = take_survey(site, "ultrasound")
    assert [(case.patient, case.split) for case in survey.cohort.cases] == [
        ("a", "test"),
        ("b", "validation"),
        ("d", "train"),
    ]
    table.write_text("patient,image,split\nd,3.png,test\n")
    assert causes(take_survey(site, "ultrasound")) == {
        "3.png": "The table says test, but patient d is in train."
    }


def test_a_patients_loop_frames_are_capped(tmp_path):
    (tmp_path / "t.csv").write_text("patient,image\n")
    for loop in range(9):
        save(dicom(np.stack([screen(10 * loop + frame) for frame in range(9)])), tmp_path / f"{loop}.dcm")
        append(tmp_path / "t.csv", f"{'many' if loop else 'one'},{loop}.dcm\n")
    cohort = load_cohort(write_site(tmp_path, ultrasound={"table": "t.csv"}), "ultrasound")
    assert [len(case.scans) for case in cohort.cases] == [8] + [4] * 8
