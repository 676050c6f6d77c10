import csv
import json
from functools import partial

import numpy as np
import pytest

from thyrofed.errors import InputError
from thyrofed.spreadsheet import write_csv
from thyrofed.study import load_study
from thyrofed_sim.commands.demo import lay_out
from thyrofed_sim.phantoms import ultrasound
from thyrofed_sim.simulation import simulate


@pytest.fixture
def small(monkeypatch):
    """Shrinks the classifier's demo to a share of its patients."""
    whole = ultrasound.write_demo
    return lambda share: monkeypatch.setattr(ultrasound, "write_demo", partial(whole, share=share))


def external_auc(run):
    return next(
        (row["auc"], *row["auc_ci"])
        for row in json.loads((run / "results.json").read_text())["evaluations"]
        if (row["arm"], row["cohort"]) == ("federated", "external")
    )


def test_the_demo_learns_and_a_label_shuffle_brings_it_to_chance(thyrofed, small, tmp_path):
    small(0.6)
    sites = lay_out("classifier", tmp_path)
    study = tmp_path / "study.yaml"
    study.write_text(study.read_text().replace("compare: [local, pooled]", ""))
    first = thyrofed("demo", "--out", tmp_path)
    assert first.status == 0
    assert "Synthetic data" in first.out
    assert external_auc(tmp_path / "run")[1] > 0.7

    results = (tmp_path / "run" / "results.json").read_bytes()
    assert thyrofed("demo", "--out", tmp_path).status == 0
    assert (tmp_path / "run" / "results.json").read_bytes() == results

    rng = np.random.default_rng(0)
    for table in sorted(tmp_path.glob("data/*/cases.csv")):
        rows = list(csv.DictReader(table.read_text().splitlines()))
        labels = {row["patient"]: row["malignant"] for row in rows}
        shuffled = dict(zip(labels, rng.permutation(list(labels.values())), strict=True))
        write_csv(table, [row | {"malignant": shuffled[row["patient"]]} for row in rows])
    simulate(load_study(study), sites, tmp_path / "shuffled")
    auc, low, high = external_auc(tmp_path / "shuffled")
    assert low < 0.5 < high
    assert auc == pytest.approx(0.5, abs=0.12)


def test_missing_files_come_back_and_edits_stay(small, tmp_path):
    small(0.01)
    sites = lay_out("classifier", tmp_path)
    assert [site.name for site in sites] == [
        "harbor.yaml",
        "hillside.yaml",
        "lakeside.yaml",
        "riverside.yaml",
    ]
    (tmp_path / "study.yaml").write_text("name: edited")
    (tmp_path / "sites" / "mine.yaml").write_text("name: mine")
    sites[0].unlink()
    assert lay_out("classifier", tmp_path) == sites
    assert sites[0].is_file()
    assert (tmp_path / "study.yaml").read_text() == "name: edited"
    with pytest.raises(InputError, match="holds the demo of classifier"):
        lay_out("llr-rf", tmp_path)


def test_a_users_file_is_never_replaced(thyrofed, small, tmp_path):
    small(0.01)
    (tmp_path / "study.yaml").write_text("name: mine")
    done = thyrofed("demo", "--out", tmp_path)
    assert (done.status, "study.yaml exists" in done.err) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("study.yaml", "name: mine")]
    assert thyrofed("demo", "--out", tmp_path / "study.yaml").status == 2


def test_an_unknown_system_is_refused_with_the_nearest(thyrofed, tmp_path):
    done = thyrofed("demo", "llr_rf", "--out", tmp_path)
    assert (done.status, "Did you mean 'llr-rf'?" in done.err) == (2, True)
