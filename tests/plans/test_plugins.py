import numpy as np
import pytest

from tests.plans.bench import install, install_example, results_in
from thyrofed import plugins
from thyrofed.model import load_model
from thyrofed.study import Study
from thyrofed.systems import system_for


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_loaded", {})
    for folder in install_example(tmp_path / "packages"):
        monkeypatch.syspath_prepend(folder)
    return tmp_path / "packages"


def test_the_example_system_trains_and_predicts(simulate, thyrofed, tmp_path):
    finished = simulate("options: {columns: [x, y]}\nheld_out: c", "--set", "system=centroids")
    assert finished.status == 0, finished.err
    assert results_in(tmp_path / "run")["evaluations"][-1]["auc"] > 0.85
    (tmp_path / "new.csv").write_text("x,y\n2,-2\n-1,1\n,1\n")
    thyrofed("predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "scores.csv")
    lines = (tmp_path / "scores.csv").read_text().splitlines()[1:]
    assert (lines[0].endswith(",1,"), lines[1].endswith(",0,"), "needs numbers" in lines[2]) == (True,) * 3


def test_the_example_strategy_moves_the_model(simulate, toy, tmp_path):
    simulate("training: {rates: [1]}\nstrategy: {name: clipped, limit: 0.01}", "--set", "system=toy")
    assert np.linalg.norm(load_model(tmp_path / "run")[0].tensors["w"].array) == pytest.approx(0.01)


def test_names_that_are_misspelt_taken_twice_or_broken(simulate, packages):
    others = {"centroids": "other:One", "broken": "no_such_module:One", "llr-rf": "other:One"}
    assert "Did you mean 'centroids'" in simulate("", "--set", "system=centroid").err
    install(packages / "more", "other", {"thyrofed.systems": others})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages / "more")
        assert "Uninstall one" in simulate("", "--set", "system=centroids").err
        assert "cannot be loaded" in simulate("", "--set", "system=broken").err
        assert type(system_for(Study(name="ours", system="llr-rf"))).__name__ == "LlrRf"
