import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import thyrofed as library
from tests.plans.bench import ROOT
from thyrofed.plan import Plan


def examples_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_of_the_manual_run_and_agree_with_the_commands(thyrofed, tmp_path, sites, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = {}
    exec("\n".join(examples_in("python.md", "python")), found)
    table = pd.read_csv("run/results.csv")
    assert list(found["results"].evaluations) == list(table)
    np.testing.assert_allclose(found["results"].evaluations["auc"], table["auc"])
    assert found["scores"]["prediction"].to_dict() == {"first": 1, "second": 0}

    found["rows"].to_csv("new.csv", index=False)
    thyrofed("predict", "run", "new.csv", "--out", "scores.csv")
    written, given = pd.read_csv("scores.csv"), found["model"].predict(["new.csv", tmp_path / "missing.csv"])
    assert list(given) == list(written)
    np.testing.assert_allclose(given["probability"], [*written["probability"], np.nan])
    gaps = found["model"].predict(pd.DataFrame({"x": [np.nan, 2], "y": [np.nan, -2]}))
    assert list(gaps["error"].notna()) == [True, False]
    with pytest.raises(library.InputError, match="no column 'y'"):
        found["model"].predict(found["rows"][["x"]].head(1))


def test_the_plans_of_the_manual_load(tmp_path):
    runs = []
    for text in examples_in("sweeps.md", "yaml"):
        (tmp_path / "study.yaml").write_text(text)
        runs.append(library.load_study(tmp_path / "study.yaml").runs)
    assert runs == [18, 32, 12]


def test_a_plan_as_data_frames(tmp_path, sites):
    plan = library.load_study(
        {"system": "angled", "seeds": range(2)}, {"sweep.options.angle": np.array([0.5, 3])}
    )
    assert isinstance(plan, Plan)
    results = library.simulate(plan, sites, tmp_path / "run")
    scores = library.load_results(tmp_path / "run").to_dataframe("scores").set_index("options.angle")
    assert scores["chosen"].to_dict() == {0.5: True, 3: False}
    assert scores["validation_auc_mean"].idxmax() == results.model().study.options["angle"] == 0.5
    assert set(results.evaluations["seed"]) == {0, 1}
    assert len(results.run(scores.loc[3, "setting"], seed=1).to_dataframe("rounds")) == 1
    with pytest.raises(library.InputError, match="Did you mean 'scores'"):
        results.to_dataframe("score")


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = (
        "import sys, contextlib, thyrofed.cli\n"
        "with contextlib.suppress(SystemExit): thyrofed.cli.main(['simulate', '--help'])\n"
        "sys.exit(' '.join({'numpy', 'pandas', 'torch', 'flwr', 'ray'} & set(sys.modules)) or 0)"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr, "--dry-run" in ended.stdout) == (0, "", True)
