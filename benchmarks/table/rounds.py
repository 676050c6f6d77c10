"""`round-small` and `round-large`: a round over TLS, with four sites that do no training."""

import os
import re
import statistics
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml

from benchmarks.table.bench import ROOT, typical
from tests.consortium.lab import Lab
from tests.lab import write_site
from thyrofed_client.link.membership import join
from thyrofed_client.site import load_site

SITES = 4
UNIT = "seconds a round"
ONE_THREAD = {"OMP_NUM_THREADS": 1}  # as for ours: the parties outnumber the cores


def small(bench):
    measure(bench, "round-small", [[10]], ours=30, flare={"": 5}, flower=2)


def large(bench):
    shapes = resnet50()[:40] if bench.quick else resnet50()
    measure(bench, "round-large", shapes, ours=6, flare={"float32": 3, "float16": 3}, flower=1)


def resnet50():
    import timm
    import torch

    with torch.device("meta"):
        tensors = timm.create_model("resnet50").state_dict().values()
    return [list(tensor.shape) for tensor in tensors if tensor.is_floating_point()]


def measure(bench, name, shapes, *, ours, flare, flower):
    """The keywords give each one's rounds."""
    seconds = our_round(bench, shapes, 3 if bench.quick else ours)
    if bench.profile:
        return
    job = {"sites": SITES, "shapes": shapes}
    for dtype, rounds in flare.items():
        peer_name = ", ".join(filter(None, ["NVIDIA FLARE", dtype]))
        with bench.trying(peer_name):
            rounds = 2 if bench.quick else rounds
            _, notes, _ = bench.run_peer(
                "flare_rounds.py", job | {"rounds": rounds, "dtype": dtype}, **ONE_THREAD
            )
            assert len(notes) == SITES * (rounds + 1), "a site missed a round"
            starts = [min(x["time"] for x in notes if x["round"] == number) for number in range(rounds + 1)]
            bench.report(name, seconds, typical(np.diff(starts)), peer_name, UNIT)
    with bench.trying("Flower"):
        hub, rounds = bench.work / "hub", 1 if bench.quick else flower
        job |= {"rounds": rounds, "authority": hub / "ca.crt", "credentials": hub / "server.pem"}
        cost, notes, _ = bench.run_peer("flower_rounds.py", job, limit_s=400, **ONE_THREAD)
        assert len(notes) == rounds + 1, cost.output[-3000:]
        bench.report(name, seconds, statistics.median(np.diff([x["time"] for x in notes])), "Flower", UNIT)


def idle_study(folder, shapes, rounds):
    study = {"system": "idle", "options": {"shapes": shapes}, "training": {"rounds": rounds}}
    (folder / "idle.yaml").write_text(yaml.safe_dump(study))
    return folder / "idle.yaml"


def round_seconds(output):
    return np.diff([float(time) for time in re.findall(r"A round ended at (\S+)", output)])


@contextmanager
def consortium(folder, site_files, thyrofed):
    """A server and its sites, each a process on one thread. Gives the lab, and the sites' processes."""
    with Lab(folder) as lab:
        lab.start_server()
        sites = [load_site(path) for path in site_files]
        for site in sites:
            join(site.name, site.state, lab.invite(site.name))
        started = [
            lab.spawn("site", *thyrofed, "site", "start", path, PYTHONPATH=str(ROOT)) for path in site_files
        ]
        yield lab, [site.says("Connected") for site in started]


def our_round(bench, shapes, rounds):
    """From the second round on: the first sends the whole model, and sums in 32 bits."""
    study = idle_study(bench.work, shapes, rounds)
    files = [write_site(bench.work, f"site{number}") for number in range(SITES)]
    with consortium(bench.work, files, bench.thyrofed()) as (lab, sites):
        command = [
            *bench.thyrofed(),
            "server",
            "run",
            lab.consortium.folder,
            study,
            "--out",
            bench.work / "run",
        ]
        run = lab.spawn("run", *command, PYTHONPATH=str(ROOT))
        parties, spent = {"server": lab.server, "a site": sites[0], "server run": run}, []
        for ended in (1, rounds):
            run.says("A round ended", ended)
            spent.append([cpu_s(process) for process in parties.values()])
        for name, before, after in zip(parties, *spent, strict=True):
            peak = "" if name == "server run" else f", {parties[name].memory_mb('VmHWM')} MB at most"
            print(f"{name}: {(after - before) / (rounds - 1):.3f} s of CPU a round{peak}")
        assert run.ends() == 0, run.output
        if bench.profile:
            sites[0].terminate()
            sites[0].ends()
            print(*(each.output[each.output.index("Profile of") :] for each in (run, sites[0])), sep="")
    return statistics.median(round_seconds(run.output))


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
