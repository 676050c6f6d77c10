import json
from types import SimpleNamespace

import pytest

from tests.lab import write_site
from tests.toy_system import Descend
from thyrofed_sim import trial

DRY = ("--dry-run", "--json")


def test_it_counts_what_a_real_run_trains_and_keeps_and_leaves_nothing(simulate, tmp_path, trained, sites):
    sites.append(write_site(tmp_path / "sites", "tiny", patients=6))
    plan = "seeds: 2\nheld_out: each\ncompare: [local, pooled]\nsites: [a, b, c]"
    needs = json.loads(simulate(plan, *DRY).out)
    assert not (tmp_path / "run").exists()
    assert {path.name for path in tmp_path.glob("sites/*.state/*")} == {"splits.json", "splits.lock"}
    assert [(site["role"], site["eligible"]) for site in needs["sites"]][2:] == [
        ("each in turn", True),
        ("none", False),
    ]
    del trained[:]
    simulate(plan)
    assert (needs["runs"], needs["trainings"]) == (2, len(trained))
    kept = sum(path.stat().st_size for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert kept / 2 < needs["estimate"]["disk_bytes"] < kept * 2
    more = json.loads(simulate(plan, *DRY, "--set", "seeds=3", "--no-timing").out)
    assert (more["finished_runs"], more["trainings"], more["estimate"]) == (2, 9, None)
    assert simulate(plan, *DRY, "--set", "options.angle=1").status == 2


@pytest.mark.parametrize("allowed_s", [1, 10**9])
def test_time_is_scaled_up_to_all_rounds_and_cases(simulate, tmp_path, monkeypatch, allowed_s):
    """On a clock that moves by one second for each case that is trained on."""
    clock, answer = [0], Descend.answer

    def slow(self, site):
        clock[0] += len(site.cases)
        return answer(self, site)

    monkeypatch.setattr(Descend, "answer", slow)
    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr("thyrofed_sim.dry_run.TRIALS_S", allowed_s)
    sites = [write_site(tmp_path / "large", name, patients=600) for name in "ab"]
    estimate = json.loads(simulate("options: {rounds: 30}", *DRY, on=sites).out)["estimate"]
    assert estimate["seconds"] == pytest.approx(30 * 2 * 540, rel=0.15)
    assert ("on all cases" in estimate["method"]) == (allowed_s > 1)


def test_it_says_why_each_site_cannot_take_part(simulate, tmp_path, sites):
    write_site(tmp_path / "sites", "b", policy={"max_epsilon": 2})
    sites.append(write_site(tmp_path / "sites", "small", patients=15))
    sites.append(write_site(tmp_path / "sites", "tiny", patients=6))
    refused = simulate("privacy: {epsilon: 4}", *DRY)
    facts = {site["name"]: (site["eligible"], site["reason"]) for site in json.loads(refused.out)["sites"]}
    assert (refused.status, facts["a"]) == (2, (True, ""))
    assert [facts[name][0] for name in ("b", "small", "tiny")] == [False, True, False]
    assert "epsilon 2.00 left" in facts["b"][1]
    assert "validation and test patients" in facts["small"][1]
    assert "fewer than 5 training patients" in facts["tiny"][1]
    told = simulate("privacy: {epsilon: 1}", "--dry-run")
    assert (told.status, "tiny: not eligible" in told.out, "Time: about" in told.out) == (0, True, True)
    assert not list(tmp_path.rglob("ledger.sqlite"))
