import json
import shutil

import numpy as np
import pytest

from tests.ct.samples import body, write
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site


def site_with(folder, table, section="{table: cases.csv}"):
    (folder / "cases.csv").write_text(table)
    (folder / "site.yaml").write_text(f"ct: {section}\n")
    return folder / "site.yaml"


def cases_of(site_file):
    return {case.patient: case for case in load_cohort(load_site(site_file), "ct").cases}


@pytest.fixture
def export(tmp_path):
    for number in range(4):
        patient = f"P{number}"
        write(tmp_path / "export" / f"E{number}" / "S1", body(seed=number), patient=patient)
    return tmp_path


def test_check_counts_draws_and_excludes_by_name(export, thyrofed):
    (export / "export/E3/S1/IM2").write_bytes((export / "export/E3/S1/IM2").read_bytes()[:-500])
    shutil.copytree(export / "export/E0", export / "export/copy")
    rows = [
        "P0,export/E0,1,2-4",
        "P1,export/E1,0,",
        "P2,export/E2,0,4-9",
        "P3,export/E3,1,1-2",
        "P4,export/copy,0,",
    ]
    site = site_with(export, "\n".join(["patient,image,malignant,thyroid_slices", *rows]))
    facts = json.loads(thyrofed("site", "check", site, "--json").out)["ct"]
    assert (facts["cases"], facts["patients"], facts["marked"]) == (3, 3, 1)
    assert facts["labels"] == {"malignant": {"yes": 1, "no": 2, "unknown": 0}}
    causes = {finding["case"]: finding["cause"] for finding in facts["excluded"]}
    assert "the series has 6 slices" in causes["export/E2"]
    assert causes["export/E3"].startswith("S1/IM2: The DICOM file is damaged or cut off")
    assert facts["conflicts"] == [{"cases": ["export/E0", "export/copy"], "columns": ["malignant"]}]
    assert "thyroid 2-4" in (export / "site.state/check.html").read_text()
    cases = cases_of(site)
    assert (cases["P0"].ct.thyroid, cases["P1"].ct.thyroid) == (range(2, 5), None)
    assert cases["P0"].split == cases["P4"].split


def test_a_changed_slice_or_range_is_read_again(export):
    table = "patient,image,malignant,thyroid_slices\nP0,export/E0,1,2-4\n"
    first = cases_of(site_with(export, table))["P0"]
    assert cases_of(site_with(export, table.replace("2-4", "none")))["P0"].ct.thyroid == range(0)
    write(export / "export/E0/S1", body(seed=9), patient="P0")
    later = cases_of(site_with(export, table))["P0"]
    assert later.digest != first.digest
    assert not np.array_equal(later.ct.pixels, first.ct.pixels)


@pytest.mark.parametrize("flat", [False, True])
def test_init_joins_an_export_and_split_keeps_each_patients_own_scan(export, thyrofed, flat):
    table = "patient,image\n" + "".join(f"P{n},export/E{n}\n" for n in range(4))
    expected = {
        patient: case.ct.pixels.copy() for patient, case in cases_of(site_with(export, table)).items()
    }
    for file in list(export.glob("export/*/*/*")) if flat else ():
        file.rename(export / "export" / f"{file.parts[-3]}{file.name}")
    (export / "export/list.csv").write_text("MRN,Histology\nP0,benign\nP1,malignant\nP2,benign\nP3,benign\n")
    assert thyrofed("site", "init", export / "new.yaml", export / "export").status == 0
    assert load_site(export / "new.yaml").modalities == ("ct",)
    assert thyrofed("split", export / "new.yaml", "--sites", 2, "--out", export / "parts").status == 0
    found = cases_of(export / "parts/site1.yaml") | cases_of(export / "parts/site2.yaml")
    assert all(np.array_equal(found[patient].ct.pixels, pixels) for patient, pixels in expected.items())
    assert [patient for patient, case in found.items() if case.labels["malignant"]] == ["P1"]


def test_init_finds_a_table_that_names_folders(export, thyrofed):
    site_with(export, "id,folder,malignant\n" + "".join(f"x{n},export/E{n},0\n" for n in range(4))).unlink()
    thyrofed("site", "init", export / "site.yaml")
    assert load_site(export / "site.yaml").ct.columns == {"image": "folder", "patient": "id"}


def test_one_rows_marks_are_not_put_on_two_examinations(export):
    write(export / "export/later", body(seed=7), patient="P0", StudyInstanceUID="1.2.3")
    table = "patient,malignant,thyroid_slices\nP0,1,2-4\nP1,0,1-2\n"
    assert list(cases_of(site_with(export, table, "{table: cases.csv, folder: export}"))) == ["P1"]


def test_a_folder_for_each_class(tmp_path):
    for number, label in enumerate(["benign", "benign", "malignant"]):
        write(tmp_path / "scans" / label, body(seed=number), patient=f"P{number}", prefix=f"{number}-")
    cases = cases_of(site_with(tmp_path, "", "{folder: scans}"))
    assert {name: case.labels["malignant"] for name, case in cases.items()} == {"P0": 0, "P1": 0, "P2": 1}
