import numpy as np
import pytest

from tests.lab import Lab, toy_study, write_site
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.model import load_model
from thyrofed.strategies import STRATEGIES
from thyrofed.study import load_study
from thyrofed.systems import system_for
from thyrofed_client.approvals import Approvals, Proposal
from thyrofed_client.audit import AuditLog
from thyrofed_client.consent import describe


def loaded(folder, text):
    (folder / "study.yaml").write_text(text)
    return load_study(folder / "study.yaml")


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_completed_study_loads_to_itself(name, tmp_path):
    study = loaded(tmp_path, f"strategy: {name}")
    assert study.strategy["name"] == name
    assert loaded(tmp_path, study.as_yaml()).digest == study.digest


def test_defaults_are_filled_in_so_that_an_approval_covers_them(tmp_path):
    assert loaded(tmp_path, "system: dvt").strategy == {"name": "fedavg"}
    assert loaded(tmp_path, "system: llr-rf").strategy == {}
    given = loaded(tmp_path, "strategy: {name: fedavgm, momentum: 0.8}")
    assert given.strategy == {"name": "fedavgm", "momentum": 0.8, "rate": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("strategy: FedProx", "Did you mean 'fedprox'"),
        ("strategy: {mu: 0.1}", "give its `name`"),
        ("strategy: {name: [fedprox]}", "give its `name`"),
        ("strategy: {name: fedprox, mu: -1}", "strategy fedprox: mu"),
        ("strategy: {name: fedadam, beta1: 0.5}", "Did you mean 'beta_1'"),
        ("strategy: {name: fedavg, mu: 1}", "fedavg has no settings, so remove 'mu'"),
        ("strategy: fedavg\nsystem: llr-rf", "llr-rf trains no network"),
        *[
            (f"strategy: {name}\nprivacy: {{epsilon: 8}}", f"{name} does not work with `privacy`, because")
            for name in ("fedsgd", "fedprox", "scaffold", "fedbn")
        ],
    ],
)
def test_wrong_strategies_are_refused_when_the_study_loads(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


def test_the_approval_says_that_more_leaves_under_scaffold(tmp_path):
    gate = Lab([write_site(tmp_path, "a")]).gates["a"]
    proposal = Proposal(study=loaded(tmp_path, "strategy: scaffold"), members={}, decision="waiting")
    text = " ".join(describe(proposal, gate.site, Approvals(gate.database, AuditLog(gate.database))).split())
    assert "The change in its mean step leaves" in text


def test_a_server_optimiser_moves_a_private_model_at_no_further_cost(toy, tmp_path):
    spent, weights = [], []
    for number, strategy in enumerate(["fedavg", {"name": "fedadam", "rate": 1e-4}]):
        folder = tmp_path / str(number)
        study = system_for(toy_study(strategy=strategy, privacy={"epsilon": 8})).study
        spent.append(Lab([write_site(folder, name) for name in "ab"]).conduct(study, folder / "run").sites)
        weights.append(np.abs(load_model(folder / "run")[0].tensors["w"].array).max())
    assert spent[0] == spent[1]
    assert 0 < weights[1] < 1e-3 < weights[0]


def test_a_system_that_passes_the_strategy_by_fails(toy, tmp_path, caplog):
    lab = Lab([write_site(tmp_path, name) for name in "ab"])
    with pytest.raises(ThyrofedError):
        lab.conduct(system_for(toy_study(strategy="fedprox")).study, tmp_path / "run")
    assert "needs 'descend' to call `optimise` once" in caplog.text
