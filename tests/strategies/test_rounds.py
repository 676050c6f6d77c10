"""Each strategy through real gates and masked sums, against its paper's lines written out by tensor."""

import json

import numpy as np
import pytest
import torch

from tests.lab import Killed, kind_of
from tests.strategies.network_system import (
    RATE,
    ROUNDS,
    STEPS,
    Network,
    build,
    loss_of,
    study_with,
    unlike_sites,
)
from thyrofed.layout import in_statistics
from thyrofed.model import load_model
from thyrofed.strategies import STRATEGIES
from thyrofed.training.loop import WARM_UP_STEPS
from thyrofed_client.cohort import load_cohort

TOLERANCE = 2e-3
SETTINGS = {"fedprox": {"mu": 0.5}, "fedavgm": {"momentum": 0.7, "rate": 0.8}}
SETTINGS |= {name: {"rate": 0.1, "beta_2": 0.8, "tau": 0.05} for name in ("fedadam", "fedyogi")}


def tensors_of(network):
    return {name: x.clone() for name, x in network.state_dict().items() if x.is_floating_point()}


def vector_of(tensors):
    return np.concatenate([tensors[name].numpy().ravel() for name in sorted(tensors)])


def local_training(start, cases, mu, shift):
    """The end weights and the mean of the optimiser's own steps, per unit of rate."""
    network = build(vector_of(start))[0]
    learned = dict(network.named_parameters())
    optimiser, mean = torch.optim.Adam(learned.values()), dict.fromkeys(learned, 0)
    rates = [RATE * min(1, (step + 1) / WARM_UP_STEPS) for step in range(STEPS)]
    for rate in rates:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        distance = sum((x - start[name]).square().sum() for name, x in learned.items())
        (loss_of(network, cases) + mu / 2 * distance).backward()
        before = tensors_of(network)
        optimiser.step()
        for name, x in learned.items():
            mean[name] = mean[name] + (before[name] - x.data) / sum(rates)
            x.data -= rate * shift[name]
    return tensors_of(network), mean


def reference(name, lab, absent=()):
    """The shared weights after each round, and each site's own. `absent` has pairs of a site and a round."""
    cohorts = {site: load_cohort(gate.site, "features") for site, gate in lab.gates.items()}
    cases = {site: [x for x in cohort.cases if x.split == "train"] for site, cohort in cohorts.items()}
    shared, history, own_history = tensors_of(build()[0]), [], []
    learned = [key for key in shared if "running" not in key]
    controls, own = {site: dict.fromkeys(learned, 0) for site in cases}, dict.fromkeys(cases, shared)
    first, second = dict.fromkeys(learned, 0), dict.fromkeys(learned, 0.05**2)

    def mean(values, key):
        return sum(len(cases[s]) * values[s][key] for s in values) / sum(len(cases[s]) for s in values)

    def used_at(site):
        return shared | {key: x for key, x in own[site].items() if name == "fedbn" and key.startswith("1.")}

    for number in range(ROUNDS):
        control, ends = {key: mean(controls, key) for key in learned}, {}
        for site in (site for site in cases if (site, number) not in absent):
            shift = {key: (control[key] - controls[site][key]) * (name == "scaffold") for key in learned}
            mu = 0.5 * (name == "fedprox")
            ends[site], controls[site] = local_training(used_at(site), cases[site], mu, shift)
        own, moved = own | ends, {key: mean(ends, key) for key in shared}
        for key in learned:
            change = moved[key] - shared[key]
            if name == "fedavgm":
                first[key] = 0.7 * first[key] + change
                moved[key] = shared[key] + 0.8 * first[key]
            if name in ("fedadam", "fedyogi"):
                first[key] = 0.9 * first[key] + 0.1 * change
                gap = second[key] - change**2
                second[key] = second[key] - 0.2 * (gap if name == "fedadam" else change**2 * gap.sign())
                moved[key] = shared[key] + 0.1 * first[key] / (second[key].sqrt() + 0.05)
        shared = moved
        history.append(vector_of(shared))
        own_history.append({site: vector_of(used_at(site)) for site in cases})
    return history, own_history


def study_of(name, **keys):
    return study_with({"name": name} | SETTINGS.get(name, {}), **keys)


def losing(site, number):
    """Loses the request for one round at one site."""
    position = f"round {number + 1}".encode()
    return lambda name, request: not (name == site and kind_of(request) == "Ask" and position in request)


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "fedsgd"])
def test_every_round_gives_the_weights_of_the_reference(name, tmp_path):
    lab = unlike_sites(tmp_path)
    lab.conduct(study_of(name), tmp_path / "run")
    np.testing.assert_allclose(Network.validated, reference(name, lab)[0], atol=TOLERANCE)
    if name != "fedavg":
        assert np.abs(Network.validated[-1] - reference("fedavg", lab)[0][-1]).max() > 0.02
    steps = [json.loads(line) for line in (tmp_path / "run/journal/steps.jsonl").read_text().splitlines()]
    assert {step["mode"] for step in steps if step["query"] == "round"} == {"masked"}


def test_fedsgd_is_torchs_adam_on_the_loss_of_all_sites(tmp_path):
    lab, (network, flat) = unlike_sites(tmp_path), build()
    lab.conduct(study_with({"name": "fedsgd", "rate": 0.2}), tmp_path / "run")
    cohorts = [load_cohort(gate.site, "features").cases for gate in lab.gates.values()]
    sites = [[case for case in cases if case.split == "train"] for cases in cohorts]
    optimiser, learned = (
        torch.optim.Adam(network.parameters(), betas=(0.8, 0.99)),
        ~in_statistics(flat.shapes),
    )
    for weights, factor in zip(Network.validated, [0.25, 0.5 * 0.85355, 0.75 * 0.5, 0.14645], strict=True):
        optimiser.param_groups[0]["lr"] = 0.2 * factor
        optimiser.zero_grad()
        (sum(len(cases) * loss_of(network, cases) for cases in sites) / sum(map(len, sites))).backward()
        optimiser.step()
        np.testing.assert_allclose(weights[learned], flat.read()[learned], atol=TOLERANCE)


@pytest.mark.parametrize("name", ["scaffold", "fedbn"])
def test_a_site_that_misses_a_round_goes_on_from_its_last(name, tmp_path):
    lab = unlike_sites(tmp_path)
    lab.before = losing("b", 1)
    lab.conduct(study_of(name, quorum=2, deadline_s=0.05), tmp_path / "run")
    np.testing.assert_allclose(Network.validated, reference(name, lab, [("b", 1)])[0], atol=TOLERANCE)


@pytest.mark.parametrize("name", ["fedsgd", "fedyogi", "scaffold", "fedbn"])
def test_resuming_with_restarted_sites_gives_the_same_bits(name, tmp_path):
    lab, study = unlike_sites(tmp_path, "ab"), study_of(name)
    whole = lab.conduct(study, tmp_path / "whole")
    Network.validated.clear()

    def kill(site, request):
        if site == "b" and kind_of(request) == "Ask" and b"round 3" in request:
            raise Killed

    lab.before = kill
    with pytest.raises(Killed):
        lab.conduct(study, tmp_path / "cut")
    del Network.validated[-1]  # the round in progress is validated again
    resumed = unlike_sites(tmp_path, "ab").conduct(study, tmp_path / "cut")
    assert load_model(tmp_path / "cut")[0].digest == load_model(tmp_path / "whole")[0].digest
    assert resumed.evaluations == whole.evaluations


def test_only_some_rounds_and_the_last_are_validated(tmp_path):
    rounds = (
        unlike_sites(tmp_path, "ab")
        .conduct(study_of("fedavg", training={"every": 3}), tmp_path / "run")
        .rounds
    )
    assert [record.round for record in rounds if record.validation is not None] == [3, 4]
    assert [record.round for record in rounds if record.kept] == [4]


def test_under_fedbn_sites_score_with_their_own_layers_and_a_new_center_with_the_mean(tmp_path):
    lab = unlike_sites(tmp_path)
    lab.conduct(study_of("fedbn", held_out="c", training={"best": 2}), tmp_path / "run")
    del lab.gates["c"]
    shared, own = reference("fedbn", lab)
    for site in "ab":
        np.testing.assert_allclose(Network.scored[site, "validation"], [x[site] for x in own], atol=TOLERANCE)
        np.testing.assert_allclose(Network.scored[site, "test"][0], own[1][site], atol=TOLERANCE)
        assert np.abs(own[1][site] - shared[1]).max() > 0.1
        (kept,) = lab.gates[site].site.state.glob("results/*/own-model")
        np.testing.assert_array_equal(load_model(kept)[0].tensors["w"].array, Network.scored[site, "test"][0])
    saved = load_model(tmp_path / "run")[0].tensors["w"].array
    np.testing.assert_allclose(saved, shared[1], atol=TOLERANCE)
    np.testing.assert_array_equal(Network.scored["c", "test"], [saved])


@pytest.mark.parametrize("name", ["fedadam", "fedprox"])
def test_a_site_alone_trains_without_the_strategy(name, tmp_path):
    lab = unlike_sites(tmp_path, "a")
    lab.conduct(study_of(name, sites=["a"]), tmp_path / "run")
    np.testing.assert_allclose(Network.validated, reference("fedavg", lab)[0], atol=TOLERANCE)
