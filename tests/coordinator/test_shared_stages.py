from dataclasses import replace

import numpy as np
import pytest

from tests.lab import Lab, toy_study, write_site
from tests.toy_system import Toy
from thyrofed.model import load_model
from thyrofed_server.app import Job, Member, server_app
from thyrofed_server.federation import GridFederation

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives a run's weights, and whether it trained."""
    train, lab = GridFederation.train, Lab([write_site(tmp_path, name) for name in "abc"])
    members = {name: Member(node, lab.gates[name].identity) for name, node in lab.nodes.items()}

    def conduct(name, **keys):
        study = toy_study(**keys)
        recipe = repr(Toy(study).rates)
        monkeypatch.setattr(GridFederation, "train", lambda fed, x: train(fed, replace(x, recipe=recipe)))
        lab.sent.clear()
        server_app(Job(study, tmp_path / name, members, shared_stages=tmp_path / "stages"))(lab, lab.context)
        trained = any(b"descend" in request for _, request in lab.sent)
        return load_model(tmp_path / name)[0].tensors["w"].array, trained

    return conduct


def test_a_stage_is_trained_once_for_runs_that_differ_elsewhere(run):
    (first, trained), (second, again) = run("first"), run("second", options={"later": 1})
    assert (trained, again) == (True, False)
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    "change", [{"training": {"rates": [1, 1, 2]}}, {"seed": 1}, {"held_out": "c"}, {"strategy": "fedavgm"}]
)
def test_a_stage_that_could_differ_is_trained_again(run, change):
    run("first")
    assert run("second", **change)[1]


def test_private_stages_are_never_shared(run):
    run("first", privacy={"epsilon": 8})
    assert run("second", privacy={"epsilon": 8})[1]


def test_a_site_alone_trains_once_whatever_the_strategy(run):
    run("first", sites="a")
    assert not run("second", sites="a", strategy="fedavgm")[1]
