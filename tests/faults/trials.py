"""What a consortium must survive. Each trial asserts that it did, and returns its figures.

The tests run them small, and benchmarks/faults.py runs them at full size.
"""

import json
import random
import re
import time
from collections import Counter

import numpy as np

from tests.consortium.lab import until
from tests.faults.rig import HUB, weights_of


def _steps(out):
    path = out / "journal" / "steps.jsonl"
    return path.read_text().split("\n")[:-1] if path.exists() else []


def kills(rig, study, count, *, private=False, seed=0):
    """SIGKILL `server run`, `server start` or a site, at random moments that are spread over the run."""
    # A twin of the run tells how many steps it has, and without noise, which weights it must reach.
    unbroken, length = rig.simulated_weights(study), len(_steps(rig.folder / "unbroken"))
    chance, out, victims = random.Random(seed), rig.folder / "run", Counter()
    runs, finished, ledgers = [rig.run(study, out)], [], {}

    def going():
        """As an operator would, resume a run that has lost its server or was killed."""
        if runs[-1].poll() not in (None, 0):
            assert runs[-1].poll() == -9 or re.search("server (has gone|is not running)", runs[-1].output), (
                runs[-1].output
            )
            runs.append(rig.thyrofed(HUB, "server", "resume", rig.hub, out))
        return runs[-1].poll() != 0

    def check_ledgers():
        for name in rig.sites:
            now = rig.ledger(name)
            for earlier, later in zip(ledgers.get(name, now), now, strict=True):
                assert later[: len(earlier)] == earlier
            ledgers[name] = now

    turns = (["run", "server", *rig.sites] * count)[:count]
    chance.shuffle(turns)
    for victim, step in zip(turns, sorted(chance.sample(range(1, int(0.8 * length)), count)), strict=True):
        until(lambda step=step: not going() or len(_steps(out)) >= step)
        moment = time.monotonic() + chance.uniform(0, 0.3)
        while time.monotonic() < moment and len(_steps(out)) < step + 2:  # or a fast machine would finish
            time.sleep(0.005)
        assert going(), "the run was too short for its kills"
        check_ledgers()
        {"run": runs[-1], "server": rig.server, **rig.sites}[victim].kill()
        finished.append((max(run.round for run in runs), len(_steps(out))))
        check_ledgers()
        if victim != "run":
            rig.start_server() if victim == "server" else rig.start_site(victim)
        victims[victim if victim in ("run", "server") else "site"] += 1
    while going():
        runs[-1].ends(1)
    check_ledgers()

    positions = [json.loads(line)["position"] for line in _steps(out)]
    for rounds, steps in finished:
        asked_later = re.findall(r"/round (\d+)", "\n".join(positions[steps:]))
        assert all(int(number) > rounds for number in asked_later[:3]), "a finished round was lost"
    for file in rig.files.values():
        rig.thyrofed(file.stem, "site", "audit", file, "--verify").succeeds()
    results = json.loads((out / "results.json").read_text())
    assert not any(record["absent"] for record in results["rounds"])
    figures = {"kills": dict(victims), "rounds": len(results["rounds"]), "resumed": len(runs) - 1}
    if private:
        charges = {len(charges) for charges, _ in ledgers.values()}
        assert charges == {len(results["rounds"]) + 1}, "each release is charged once"
        return figures | {"charges": charges.pop(), "epsilon": [p["epsilon"] for p in results["privacy"]]}
    assert weights_of(out) == unbroken
    return figures


def outage(rig, study, seconds, during):
    """`during` is a context that takes sites away, in the middle of a run."""
    out = rig.folder / "run"
    run = rig.run(study, out)
    until(lambda: run.poll() is not None or run.round >= 2)
    with during:
        time.sleep(seconds)
        stuck_at, said = run.round, re.findall("Waiting for .*", run.output)
        assert run.poll() is None, run.output
    mended = time.monotonic()
    until(lambda: run.poll() is not None or run.round > stuck_at)
    figures = {"next_round_after_s": round(time.monotonic() - mended, 1), "said": said[-1:]}
    run.succeeds()
    assert all(site.poll() is None for site in rig.sites.values())
    assert weights_of(out) == rig.simulated_weights(study)
    return figures


def bad_link(rig, network, study, delay_s, loss):
    figures, weights = {}, set()
    for name, conditions in [("clean", (0, 0)), ("bad", (delay_s, loss))]:
        network.delay_s, network.loss = conditions
        network.carried, began = 0, time.monotonic()
        rig.run(study, rig.folder / name).succeeds(3600)
        figures[f"{name}_s"] = round(time.monotonic() - began, 1)
        weights.add(weights_of(rig.folder / name))
    assert len(weights) == 1
    assert network.lost
    return figures | {"packets_carried": network.carried, "packets_lost": network.lost}


def memory(rig, study, rounds):
    """Each process's median resident megabytes, in each quarter of the run after its first tenth."""
    run = rig.run(study, rig.folder / "run")
    parties = {"server start": rig.server, "server run": run, **rig.sites}
    samples = []
    while (number := run.round) < rounds - 1:
        assert run.poll() is None, run.output
        if number > rounds / 10:
            samples.append([party.memory_mb() for party in parties.values()])
        time.sleep(0.05)
    run.succeeds()
    quarters = np.array([np.median(part, axis=0) for part in np.array_split(samples, 4)])
    return dict(zip(parties, quarters.T.astype(int).tolist(), strict=True))


def crowd(rig, study):
    out, began = rig.folder / "run", time.monotonic()
    rig.run(study, out).succeeds(3600)
    seconds = round(time.monotonic() - began)
    results = json.loads((out / "results.json").read_text())
    assert {len(record["sites"]) for record in results["rounds"]} == {len(rig.sites)}
    for file in rig.files.values():
        (received,) = (file.with_suffix(".state") / "results").iterdir()
        assert weights_of(received) == weights_of(out)
    return {"sites": len(rig.sites), "rounds": len(results["rounds"]), "seconds": seconds}
