import subprocess
import sys

import pytest

from tests.readers.samples import append, table_site, write_site
from thyrofed.errors import InputError
from thyrofed_client.cohort import load_cohort
from thyrofed_client.cohort.listing import list_cases


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",0.png,1", "id is missing"),
        ("1.10101E+17,0.png,1", "rounded"),
        ("x,,1", "names no image"),
        ("x,0.png,suspicious", "neither yes nor no"),
        ("x,0.png,1,5", "more cells"),
        ("p0,0.png,0", "listed again"),
    ],
)
def test_a_bad_row_is_excluded_with_its_cause(tmp_path, row, cause):
    site = table_site(tmp_path, 2)
    append(tmp_path / "cases.csv", row)
    listing = list_cases(site, "ultrasound")
    (finding,) = listing.excluded
    assert (len(listing.entries), cause in finding.cause) == (2, True)


def test_the_site_leaves_out_patients_and_images(tmp_path):
    listing = list_cases(table_site(tmp_path, 4, exclude=["p0", "2.png"]), "ultrasound")
    assert [entry.patient for entry in listing.entries] == ["p1", "p3"]
    assert len(listing.patients) == 4


def test_columns_and_words(tmp_path):
    (tmp_path / "t.csv").write_text("ID;Befund;Größe;Echo\n1;PTC;1,5;arm\n2;Adenom;?;None\n")
    columns = {"patient": "id", "malignant": "Befund", "size": "größe"}
    words = {"Malignant": {"ptc": "yes", "ADENOM": "no"}, "echo": {"arm": "hypoechoic"}}
    site = write_site(tmp_path, features={"table": "t.csv", "columns": columns, "words": words})
    assert [(case.labels, case.values) for case in load_cohort(site, "features").cases] == [
        ({"malignant": True}, {"patient": "1", "malignant": "yes", "size": "1.5", "echo": "hypoechoic"}),
        ({"malignant": False}, {"patient": "2", "malignant": "no", "echo": "None"}),
    ]


def test_rows_count_as_patients_only_when_the_site_says_so(tmp_path):
    (tmp_path / "t.csv").write_text("age,malignant\n40,1\n40,1\n")
    with pytest.raises(InputError, match="each_row_is_a_patient"):
        load_cohort(write_site(tmp_path, features={"table": "t.csv"}), "features")
    site = write_site(tmp_path, features={"table": "t.csv", "each_row_is_a_patient": True})
    assert len(load_cohort(site, "features").patients) == 2


def test_a_feature_table_loads_no_image_library(tmp_path):
    table_site(tmp_path, 3, features={"table": "cases.csv"})
    script = (
        "import sys, pathlib, thyrofed_client.cohort as c, thyrofed_client.site as s;"
        "c.load_cohort(s.load_site(pathlib.Path('site.yaml')), 'features');"
        "print({'PIL', 'pydicom', 'scipy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_real_tables(tmp_path, real_data):
    def load(name, table, **settings):
        site = write_site(tmp_path / name, features={"table": str(real_data / "tables" / table), **settings})
        return load_cohort(site, "features")

    for table in ("thyroid.xlsx", "thyroid_clean.csv"):
        xi = load("xi", f"xi2022_shengjing/{table}", columns={"patient": "id", "malignant": "mal"})
        assert (len(xi.cases), sum(case.labels["malignant"] for case in xi.cases)) == (1232, 819)
    tcga = load(
        "tcga",
        "tcga_thca/nationwidechildrens.org_clinical_patient_thca.txt",
        skip_rows=2,
        columns={"patient": "bcr_patient_barcode", "lnm": "ajcc_nodes_pathologic_pn"},
        words={"lnm": {"N0": "no", "N1": "yes", "N1a": "yes", "N1b": "yes", "NX": None}},
    )
    assert (len(tcga.cases), sum("lnm" in case.labels for case in tcga.cases)) == (507, 457)
    heart = load(
        "heart",
        "uci_heart/processed.cleveland.data",
        names=list("abcdefghijklmn"),
        each_row_is_a_patient=True,
    )
    assert len(heart.patients) == 303
