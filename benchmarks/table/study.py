"""`study` and `memory`: the TN5000 nodule study on three sites, from image files and an empty cache."""

import csv
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

from benchmarks.table.bench import ROOT, weights_home
from benchmarks.table.isolation import run_isolated
from thyrofed.model import load_model
from thyrofed_server.results import load_results

THYROFED = Path(sys.executable).with_name("thyrofed")
# The peers train no comparison arms.
STUDY = [ROOT / "simulations" / "studies" / "tn5000-nodule.yaml", "--set", "compare=[]"]
PEERS = {"NVIDIA FLARE's simulator": "flare_study.py", "Flower on Ray": "flower_study.py"}


def tn5000_sites(bench):
    source = bench.public("ultrasound/tn5000/cases.csv")
    rows = _rows(source)
    for row in rows:
        row.update({column: source.parent / row[column] for column in ("image", "annotation")})
    if bench.quick:
        rows = list({row["patient"]: row for row in rows}.values())[:120]
    site = {"name": "tn5000", "ultrasound": {"table": str(_write(bench.work / "cases.csv", rows))}}
    (bench.work / "tn5000.yaml").write_text(yaml.safe_dump(site))
    command = [THYROFED, "split", bench.work / "tn5000.yaml", "--out", bench.work / "sites", "--sites", "3"]
    subprocess.run(
        command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": bench.work}
    )
    return sorted((bench.work / "sites").glob("*.yaml"))


def auc_of(run):
    return next(
        each.auc for each in load_results(run).evaluations if (each.site, each.model) == ("all", "final")
    )


def measure(bench):
    from huggingface_hub import hf_hub_download

    from thyrofed.systems.classifier.settings import DINOV2

    hf_hub_download(f"timm/{DINOV2}", "model.safetensors")  # the timed runs have no network
    sites, run, cache = tn5000_sites(bench), bench.work / "run", bench.work / "empty cache"
    command = [*(bench.thyrofed() if bench.profile else [THYROFED]), "simulate", *STUDY, *sites, "--out", run]
    environment = {"XDG_CACHE_HOME": cache, "HF_HOME": weights_home(), "HF_HUB_OFFLINE": 1}
    environment |= {
        "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', ROOT)}",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    ours = run_isolated(command + ["--set", "training.rounds=2"] * bench.quick, bench.work, environment, 400)
    print(f"Ours: {ours.seconds:.1f} s, {ours.peak_mb:.0f} MB, AUC {auc_of(run):.3f}")
    if bench.profile:
        print(ours.output[ours.output.index("Profile of") :])
        return
    os.environ["XDG_CACHE_HOME"] = str(cache)
    job = _recipe(run) | {
        "tables": [_with_splits(site) for site in sites],
        "cores": len(os.sched_getaffinity(0)),
    }
    for name, script in PEERS.items():
        with bench.trying(name):
            # FLARE's sites work at once and share the cores. Ray gives all to one site at a time, as we do.
            threads = max(job["cores"] // len(sites), 1) if "FLARE" in name else job["cores"]
            theirs, notes, _ = bench.run_peer(script, job, OMP_NUM_THREADS=threads)
            assert len(notes) == len(sites), theirs.output[-3000:]
            bench.report("study", ours.seconds, theirs.seconds, name, "seconds")
            bench.report("study", auc_of(run), _pooled_auc(notes), name, "AUC", more_is_better=True)
            bench.report("memory", ours.peak_mb, theirs.peak_mb, name, "MB resident")
            bench.report("memory", ours.own_mb, theirs.own_mb, name, "MB without pages of files")


def _recipe(run):
    """What our run did, with its constants for standardising features, which the peers get for free."""
    from thyrofed.networks.backbone import texture_layers
    from thyrofed.networks.scan_network import BIAS_FEATURE, CORE
    from thyrofed.training.plain import HEAD_PENALTY

    model, study = load_model(run)
    shapes = model.settings["layout"]["frozen"]
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    frozen = dict(zip(shapes, np.split(model.tensors["frozen"].array, ends[:-1]), strict=True))
    assert study.training["fine_tune"] == 0, "the peers are written for a frozen network"
    constants = {
        "core": CORE,
        "bias_feature": BIAS_FEATURE,
        "penalty": HEAD_PENALTY,
        "layers": texture_layers([14] * 12),
    }
    return (
        study.options
        | study.training
        | constants
        | {x: frozen[x].tolist() for x in ("feature_mean", "feature_std")}
    )


def _with_splits(site_file):
    """The site's table, with each patient on the side that our run gave them."""
    from thyrofed_client.cohort import load_cohort
    from thyrofed_client.site import load_site

    splits = load_cohort(load_site(site_file), "ultrasound").patients
    rows = [
        row | {"split": splits[row["patient"]]} for row in _rows(site_file.with_suffix(".ultrasound.csv"))
    ]
    return _write(site_file.with_suffix(".peer.csv"), rows)


def _pooled_auc(notes):
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(*(np.concatenate([note[key] for note in notes]) for key in ("labels", "scores")))


def _rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _write(path, rows):
    with path.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
