"""The classifier on real ultrasound: TN5000 as three sites, and TN3K as a held-out center.

python -m benchmarks.classifier DATA [nodule] [fine-tuned] [private] [membership]

DATA holds ultrasound/tn5000 and ultrasound/tn3k, each with a cases.csv.
"""

import argparse
import hashlib
import shutil
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.command import STUDIES, thyrofed
from thyrofed.model import load_model
from thyrofed.query import SiteView
from thyrofed.study import load_study
from thyrofed.systems import system_for
from thyrofed.systems.classifier import learner
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.simulation import simulate

DRAWS = 5
# The same network's usual output. Its rate and clip were chosen by cross-validation, as ours were.
PROBE = ["options.pooling=global", "training.head_rate=24", "training.clip=0.2"]


def site_file(data, name, work):
    table = data.resolve() / "ultrasound" / name / "cases.csv"
    (work / f"{name}.yaml").write_text(yaml.safe_dump({"name": name, "ultrasound": {"table": str(table)}}))
    return work / f"{name}.yaml"


def remembering(features_of):
    """Every run needs the same features of the same frozen network, and they are nearly all of its time."""
    known = {}

    def features(network, pictures):
        weights = hashlib.sha256(network.flats()["frozen"].read()).digest()
        keys = [
            (weights, x.tobytes(), y.tobytes()) for x, y in zip(pictures.pixels, pictures.radii, strict=True)
        ]
        if any(key not in known for key in keys):
            known.update(zip(keys, features_of(network, pictures), strict=True))
        return torch.stack([known[key] for key in keys])

    return features


def run_quietly(overrides, sites, run):
    with redirect_stdout(StringIO()):
        return simulate(load_study(STUDIES / "tn5000-private.yaml", overrides), sites, run)


def compare_privacy(sites, work):
    for name, overrides in {"epsilon 8": [], "epsilon 3": ["privacy.epsilon=3"], "probe": PROBE}.items():
        runs = [run_quietly(overrides, sites, work / f"{name} {draw}") for draw in range(DRAWS)]
        aucs = [record.auc for results in runs for record in results.evaluations if record.site == "all"]
        print(f"{name}: test AUC {np.mean(aucs):.3f} {np.round(aucs, 3).tolist()}", flush=True)


def with_halves(site, sides, folder):
    """A copy of a site in which a tenth of the patients validate, and two halves of the rest take `sides`."""
    table = pd.read_csv(site.with_suffix(".ultrasound.csv"), dtype=str)
    patients = np.random.default_rng(0).permutation(sorted(set(table["patient"])))
    side_of = {
        patient: "validation" if n % 10 == 9 else sides[n % 9 % 2] for n, patient in enumerate(patients)
    }
    folder.mkdir(exist_ok=True)
    table.assign(split=table["patient"].map(side_of)).to_csv(
        folder / f"{site.stem}.ultrasound.csv", index=False
    )
    return Path(shutil.copy(site, folder))


def attack(run, sites):
    """The AUC of telling training patients from test patients by a low mean loss."""
    model, study = load_model(run)
    system, losses, members = system_for(study), [], []
    for path in sites:
        cohort = load_cohort(load_site(path), "ultrasound")
        cases = [case for case in cohort.cases if case.split != "validation" and system.usable(case)]
        site = SiteView("attacker", system, cases, min_patients=1, declared_patients=0)
        loss = -np.log(np.where(site.labels, site.scores(model), 1 - site.scores(model)))
        losses += (np.bincount(site.patients, loss) / np.bincount(site.patients)).tolist()
        members += [cohort.patients[patient] == "train" for patient in np.unique([x.patient for x in cases])]
    return roc_auc_score(members, np.negative(losses))


def membership(sites, work):
    """Each half trains once, so that one half being easier to classify cannot pass for a leak."""
    orders = [("train", "test"), ("test", "train")]
    consortia = [[with_halves(site, sides, work / sides[0]) for site in sites] for sides in orders]
    for name, overrides in {"no privacy": ["privacy="], "epsilon 8": []}.items():
        aucs = []
        for number, consortium in enumerate(consortia):
            run_quietly(overrides, consortium, run := work / f"membership, {name} {number}")
            aucs.append(attack(run, consortium))
        print(f"{name}: membership AUC {np.mean(aucs):.3f} {np.round(aucs, 3).tolist()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["nodule", "fine-tuned", "private", "membership"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        thyrofed("split", site_file(arguments.data, "tn5000", work), "--out", work / "sites", "--sites", 3)
        sites = sorted((work / "sites").glob("*.yaml"))
        if "nodule" in arguments.parts:
            thyrofed("simulate", STUDIES / "tn5000-nodule.yaml", *sites, "--out", work / "nodule")
        if "fine-tuned" in arguments.parts:
            held_out = site_file(arguments.data, "tn3k", work)
            thyrofed(
                "simulate", STUDIES / "tn5000-fine-tuned.yaml", *sites, held_out, "--out", work / "image"
            )
        with patch.object(learner, "features_of", remembering(learner.features_of)):
            if "private" in arguments.parts:
                compare_privacy(sites, work)
            if "membership" in arguments.parts:
                membership(sites, work)


if __name__ == "__main__":
    main()
