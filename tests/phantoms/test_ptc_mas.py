import json
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.commands.demo import lay_out
from thyrofed_sim.phantoms import ptc_mas


def laid_out(folder, monkeypatch, share):
    monkeypatch.setattr(ptc_mas, "write_demo", partial(ptc_mas.write_demo, share=share))
    return lay_out("ptc-mas", folder)


def test_risk_follows_the_size_in_millimetres_and_not_in_pixels(tmp_path):
    ptc_mas.write_demo(tmp_path, share=0.25)
    cases = load_cohort(load_site(tmp_path / "sites/harbor.yaml"), "ultrasound").cases
    labels, scales = [case.labels["lnm"] for case in cases], [case.scans[0].mm_per_px for case in cases]
    sides_px = np.sqrt([np.ptp(np.reshape(x.scans[0].nodules[0].box, (2, 2)), axis=0).prod() for x in cases])
    assert roc_auc_score(labels, sides_px * scales) > 0.85
    assert 0.3 < roc_auc_score(labels, sides_px) < 0.7


def test_a_private_study_runs_through_the_gates_within_its_budget(thyrofed, tmp_path, monkeypatch):
    sites = laid_out(tmp_path, monkeypatch, 0.1)
    study = tmp_path / "private.yaml"
    study.write_text(
        "system: ptc-mas\nprivacy: {epsilon: 4}\nheld_out: riverside\n"
        "options: {pretrained: false, networks: test_resnet, size: 32, detector: {size: 64}}\n"
        "training: {rounds: 2, steps: 1, detector: {rounds: 2, steps: 1}}\n"
    )
    done = thyrofed("simulate", study, *sites, "--out", tmp_path / "run")
    assert done.status == 0, done.err
    records = json.loads((tmp_path / "run/results.json").read_text())["privacy"]
    spent = {record["site"]: record["epsilon"] for record in records}
    assert all(3.8 < spent[site] <= 4 for site in ("harbor", "hillside", "lakeside"))

    study.write_text("model: {path: run/model, use: continue}\nprivacy: {epsilon: 2}\n")
    later = thyrofed("simulate", study, *sites, "--out", tmp_path / "later")
    assert later.status == 0, later.err
    results = json.loads((tmp_path / "later/results.json").read_text())
    assert {record["stage"] for record in results["rounds"]} == {"test_resnet"}
    assert all(1.9 < record["epsilon"] <= 2 for record in results["privacy"])


def test_each_site_takes_part_in_the_stages_that_it_can(thyrofed, tmp_path, monkeypatch):
    sites = laid_out(tmp_path, monkeypatch, 0.1)
    small = ["options.networks=test_resnet", "options.detector.size=64", "options.compare_crops="]
    brief = ["training.rounds=1", "training.detector.rounds=1"]
    settings = [word for setting in small + brief for word in ("--set", setting)]
    done = thyrofed("simulate", tmp_path / "study.yaml", *sites, *settings, "--out", tmp_path / "run")
    assert done.status == 0, done.err
    rounds = json.loads((tmp_path / "run/results.json").read_text())["rounds"]
    assert {x["stage"]: x["sites"] for x in rounds} == {
        "detector": ["harbor", "lakeside"],
        "test_resnet": ["harbor", "hillside"],
    }
    # Alone with boxes, harbor's update would be the whole total.
    without = [site for site in sites if site.stem != "lakeside"]
    refused = thyrofed("simulate", tmp_path / "study.yaml", *without, *settings, "--out", tmp_path / "other")
    assert (refused.status, "annotated" in refused.err) == (2, True)
