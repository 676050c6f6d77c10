import pytest

from tests.readers.samples import dicom, region, save, screen, write_picture, write_site
from thyrofed_client.cohort.folders import keys_in_name
from thyrofed_client.cohort.survey import take_survey


def outcome(folder, /, **ultrasound):
    survey = take_survey(write_site(folder, ultrasound=ultrasound), "ultrasound")
    names = {survey.contents.entries[place].name: case for place, case in survey.cases.items()}
    used = {name: (case.patient, case.labels.get("malignant")) for name, case in names.items()}
    return used, {found.case: f"{found.cause} {found.remedy}" for found in survey.contents.listing.excluded}


def export(folder, *files):
    for seed, (name, patient, accession, *regions) in enumerate(files):
        data = dicom(screen(seed), regions=[region(), *regions], PatientID=patient, AccessionNumber=accession)
        save(data, folder / "pacs" / name)


def test_an_export_joins_its_spreadsheet_by_patient(tmp_path):
    doppler = region((80, 60, 120, 100), data_type=2)
    export(
        tmp_path,
        ("a/1/I1", "A1", ""),
        ("a/1/I2", "A1", "", doppler),
        ("b/I1", "0042", ""),
        ("c/I1", "C", ""),
        ("d/I1", "D", ""),
    )
    (tmp_path / "pacs/empty.dcm").touch()
    (tmp_path / "t.csv").write_text("patient,malignant\na1,yes\n42,no\nC,yes\nC,no\nD,no\nD,benign\n")
    used, excluded = outcome(tmp_path, folder="pacs", table="t.csv")
    assert used == {"a/1/I1": ("a1", True), "d/I1": ("D", False)}
    causes = {
        "a/1/I2": "Doppler",
        "b/I1": "leading zeros",
        "c/I1": "disagree",
        "empty.dcm": "empty",
        "t.csv, row 3": "No image",
    }
    assert excluded.keys() == causes.keys()
    assert all(cause in excluded[name] for name, cause in causes.items())
    assert "a/1/I2" in outcome(tmp_path, folder="pacs", table="t.csv", b_mode_only=False)[0]


def test_accession_numbers_tell_a_patients_examinations_apart(tmp_path):
    export(tmp_path, ("1", "A", "X1"), ("2", "A", "X2"), ("3", "A", "X3"), ("4", "A", "X4"))
    (tmp_path / "t.csv").write_text("patient,accession,malignant\nA,X1,0\nA,X2,1\nB,X4,1\n")
    used, excluded = outcome(tmp_path, folder="pacs", table="t.csv")
    assert used == {"1": ("A", False), "2": ("A", True)}
    assert ("No row matches" in excluded["3"], "different patients" in excluded["4"]) == (True, True)
    (tmp_path / "t.csv").write_text("accession,malignant\nX1,0\nX2,1\n")
    assert outcome(tmp_path, folder="pacs", table="t.csv")[0] == used


def test_pictures_join_by_their_names(tmp_path):
    for seed, name in enumerate(["P1_left_2.png", "P11_1.png", "logo.png"]):
        write_picture(tmp_path / "us" / name, screen(seed))
    (tmp_path / "t.csv").write_text("patient,malignant\nP1,0\nP11,1\n")
    used, excluded = outcome(tmp_path, folder="us", table="t.csv", pattern="{patient}_*.png")
    assert (used, list(excluded)) == (
        {"P1_left_2.png": ("P1", False), "P11_1.png": ("P11", True)},
        ["logo.png"],
    )


@pytest.mark.parametrize(
    ("pattern", "name", "patient"),
    [
        ("{patient}", "x/P1.JPG", "P1"),
        ("{patient}/*", "2024/P1/a.jpg", "P1"),
        ("{patient}/**", "P1/left/a.jpg", "P1"),
        ("US ({patient})*", "US (12) copy.png", "12"),
        ("{patient}_*", "P1.jpg", None),
    ],
)
def test_patterns(pattern, name, patient):
    assert keys_in_name(pattern, name).get("patient") == patient


def test_a_folder_for_each_class(tmp_path):
    for seed, name in enumerate(
        ["Benign/1.png", "PTC/1.png", "PTC/p7/1.png", "PTC/p7/2.png", "unsure/1.png"]
    ):
        write_picture(tmp_path / name, screen(seed))
    save(dicom(screen(9), PatientID="D"), tmp_path / "Benign/IM1")
    for _ in range(2):  # the second time, the site's state lies among the images
        used, excluded = outcome(tmp_path, folder=".", words={"malignant": {"ptc": "yes"}})
        assert list(excluded) == ["unsure/1.png"]
        assert list(used.values()) == [
            ("Benign/1.png", False),
            ("D", False),
            ("PTC/1.png", True),
            ("p7", True),
            ("p7", True),
        ]
        (tmp_path / "site.state/key").write_text("secret")
