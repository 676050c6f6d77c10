import shutil

import pytest

from tests.readers.samples import append, table_site, write_site
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site


def cohorts(folder, modality):
    return {path.stem: load_cohort(load_site(path), modality) for path in sorted(folder.glob("*.yaml"))}


@pytest.fixture
def features(tmp_path):
    rows = "".join(f"{n:03};{'ja' if n % 2 else 'gut'};1,5;=1+1\n" for n in range(600))
    (tmp_path / "t.csv").write_text("id;malignant;size;note\n" + rows)
    settings = {"table": "t.csv", "columns": {"patient": "id"}, "words": {"malignant": {"gut": "no"}}}
    return write_site(
        tmp_path, features=settings, synthetic=True, policy={"min_patients": 3}, exclude=["007"]
    )


def test_cases_and_settings_carry_over(thyrofed, tmp_path, features):
    assert thyrofed("split", tmp_path / "site.yaml", "--out", tmp_path / "out", "--sites", 3).status == 0
    assert not features.state.exists()
    parts = cohorts(tmp_path / "out", "features").values()
    assert sorted(len(part.cases) for part in parts) == [199, 200, 200]
    cases = sorted((case for part in parts for case in part.cases), key=lambda case: case.patient)
    assert [case.values for case in cases] == [
        case.values for case in load_cohort(features, "features").cases
    ]
    site = load_site(tmp_path / "out/site1.yaml")
    assert (site.synthetic, site.policy) == (True, features.policy)
    assert ",=1+1" not in site.features.table.read_text()


def test_dirichlet_skews_the_classes_and_starves_no_site(thyrofed, tmp_path, features):
    spread = {}
    for alpha in (0.05, 1000):
        thyrofed(
            "split",
            tmp_path / "site.yaml",
            "--out",
            tmp_path / str(alpha),
            "--sites",
            4,
            "--dirichlet",
            alpha,
        )
        parts = cohorts(tmp_path / str(alpha), "features").values()
        assert min(len(part.patients) for part in parts) >= 21
        shares = [sum(case.labels["malignant"] for case in part.cases) / len(part.cases) for part in parts]
        spread[alpha] = max(shares) - min(shares)
    assert spread[0.05] > 0.5 > 0.1 > spread[1000]


def test_patients_and_duplicates_stay_together_across_modalities(thyrofed, tmp_path):
    table_site(tmp_path, 8, features={"table": "cases.csv"})
    for number in range(8):
        shutil.copy(tmp_path / f"{number}.png", tmp_path / f"copy{number}.png")
        append(tmp_path / "cases.csv", f"q{number},copy{number}.png,0\n")
    thyrofed("split", tmp_path / "site.yaml", "--out", tmp_path / "out", "--sites", 4)
    scans, rows = cohorts(tmp_path / "out", "ultrasound"), cohorts(tmp_path / "out", "features")
    for name, cohort in scans.items():
        assert (len(cohort.cases), len({patient[1:] for patient in cohort.patients})) == (4, 2)
        assert cohort.patients == rows[name].patients


def test_values_become_site_names(thyrofed, tmp_path):
    (tmp_path / "t.csv").write_text(
        "patient,Center\na,St. Mary's\nb,St. Mary/s\nc,../x\nd,\ne,07\ne,07\ne,../x\nf,all\n"
    )
    write_site(tmp_path, features={"table": "t.csv"})
    thyrofed("split", tmp_path / "site.yaml", "--out", tmp_path / "out", "--by", "center")
    found = {name: list(cohort.patients) for name, cohort in cohorts(tmp_path / "out", "features").items()}
    assert found == {
        "St.-Mary-s": ["a"],
        "St.-Mary-s-2": ["b"],
        "x": ["c"],
        "unknown": ["d"],
        "07": ["e"],
        "all-2": ["f"],
    }


def test_the_same_split_repeats_and_another_is_refused(thyrofed, tmp_path, features):
    arguments = ("split", tmp_path / "site.yaml", "--out", tmp_path / "out", "--sites", 3)
    assert [thyrofed(*arguments, *more).status for more in ([], [], ["--seed", 1])] == [0, 0, 2]


@pytest.mark.parametrize(
    "more",
    [
        [],
        ["--by", "size", "--sites", 2],
        ["--by", "centre"],
        ["--sites", 999],
        ["--sites", 2, "--dirichlet", 0],
        ["--sites", 2, "--size-skew", 0.5],
        ["--by", "size", "--size-skew", 2],
        ["--sites", 3, "--sizes", "2,1"],
        ["--sizes", "2,-1"],
        ["--sizes", "1e9,1"],
    ],
)
def test_wrong_arguments(thyrofed, tmp_path, features, more):
    assert thyrofed("split", tmp_path / "site.yaml", "--out", tmp_path / "out", *more).status == 2
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("more", "sizes"),
    [(["--sizes", "6,3,1"], [359, 180, 60]), (["--sites", 3, "--size-skew", 4], [342, 171, 86])],
)
def test_sizes_are_met_with_and_without_label_skew(thyrofed, tmp_path, features, more, sizes):
    spread = []
    for out, skew in (("even", []), ("skewed", ["--dirichlet", 0.1])):
        assert thyrofed("split", tmp_path / "site.yaml", "--out", tmp_path / out, *more, *skew).status == 0
        parts = cohorts(tmp_path / out, "features").values()
        assert [len(part.patients) for part in parts] == pytest.approx(sizes, abs=1)
        assert len({patient for part in parts for patient in part.patients}) == 599
        shares = [sum(case.labels["malignant"] for case in part.cases) / len(part.cases) for part in parts]
        spread.append(max(shares) - min(shares))
    assert spread[0] < 0.2 < 0.5 < spread[1]
