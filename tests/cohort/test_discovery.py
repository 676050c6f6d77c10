import json

import pytest

from tests.readers.samples import dicom, save, screen, voc, write_picture


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def drafted(thyrofed, tmp_path, data):
    """What `site check` makes of the file that `site init` writes."""

    def run():
        assert thyrofed("site", "init", tmp_path / "site.yaml", data).status == 0
        return json.loads(thyrofed("site", "check", tmp_path / "site.yaml", "--json").out)

    return run


def summary(facts):
    return facts["cases"], facts["patients"], facts["labels"]["malignant"]["yes"]


@pytest.mark.parametrize("header", ["Hospital no.", "Exam"])
def test_an_export_and_a_spreadsheet(drafted, data, header):
    for number in range(6):
        tags = {"PatientID": f"H{number // 2}", "AccessionNumber": f"E{number // 2}"}
        save(dicom(screen(number), **tags), data / f"DICOM/{number // 2}/IM{number}")
    rows = "".join(
        f"{n};{header[0]}{n};{result}\n" for n, result in enumerate(["Benign", "Malignant", "PTC: tall"])
    )
    (data / "pathology.csv").write_text(f"Pathology 2024\nNo;{header};Result\n{rows}")
    assert summary(drafted()["ultrasound"]) == (4, 2, 2)
    assert '#     "ptc: tall": null' in (data.parent / "site.yaml").read_text()


def test_pictures_named_after_patients(drafted, data):
    for number in range(6):
        write_picture(data / f"us/K{number // 2}_{number}.png", screen(number))
    (data / "list.csv").write_text("code,diagnosis\nK0,0\nK1,1\nK2,1\n")
    assert summary(drafted()["ultrasound"]) == (6, 3, 4)


def test_a_table_of_file_names_and_a_table_of_features(drafted, data):
    for number in range(2):
        write_picture(data / f"images/{number}.png", screen(number))
        (data / f"images/{number}.xml").write_text(voc((60, 60, 90, 90)))
    (data / "a.csv").write_text("Patient ID,Box,File,Label\nx,0.xml,0.png,0\ny,1.xml,1.png,1\n")
    (data / "b.csv").write_text("MRN,age,mal\nx,40,0\nx,40,1\nz,50,1\n")
    facts = drafted()
    assert (summary(facts["ultrasound"]), facts["ultrasound"]["annotated"]) == ((2, 2, 1), 2)
    assert summary(facts["features"]) == (3, 2, 2)


def test_class_folders(drafted, data):
    for seed, name in enumerate(["train/benign/1.png", "train/malignant/2.png", "test/benign/3.png"]):
        write_picture(data / "set" / name, screen(seed))
    facts = drafted()["ultrasound"]
    assert (summary(facts), facts["splits"]["test"]["cases"]) == ((3, 3, 1), 1)


def test_nothing_is_overwritten_or_made_up(thyrofed, tmp_path, data):
    assert "holds no images" in thyrofed("site", "init", tmp_path / "site.yaml", data).err
    (tmp_path / "site.yaml").write_text("mine")
    assert thyrofed("site", "init", tmp_path / "site.yaml", data).status == 2
    assert (tmp_path / "site.yaml").read_text() == "mine"
