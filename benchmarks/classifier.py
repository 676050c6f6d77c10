"""The classifier on real ultrasound: TN5000 as three sites, and TN3K as a held-out center.

python benchmarks/classifier.py DATA [nodule] [image] [private]

DATA holds ultrasound/tn5000 and ultrasound/tn3k, each with a cases.csv.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import yaml
from sklearn.metrics import roc_auc_score

from thyrofed.model import load_model
from thyrofed.query import SiteView
from thyrofed.study import load_study
from thyrofed.systems import system_for
from thyrofed.systems.classifier import learner
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.simulation import simulate

STUDIES = Path(__file__).parents[1] / "simulations" / "studies"
DRAWS = 5
# The same network's usual output. Its rate and clip were chosen by cross-validation, as ours were.
PROBE = ["options.pooling=global", "training.head_rate=24", "training.clip=0.2"]


def thyrofed(*arguments):
    subprocess.run([Path(sys.executable).with_name("thyrofed"), *map(str, arguments)], check=True)


def site_file(data, name, work):
    table = data.resolve() / "ultrasound" / name / "cases.csv"
    (work / f"{name}.yaml").write_text(yaml.safe_dump({"name": name, "ultrasound": {"table": str(table)}}))
    return work / f"{name}.yaml"


def remembering(features_of):
    """Every draw needs the same features of the same frozen network, and they are nearly all of the time."""
    known = {}

    def features(network, pictures):
        key = hashlib.sha256(pictures.pixels.tobytes() + network.flats()["frozen"].read().tobytes()).digest()
        if key not in known:
            known[key] = features_of(network, pictures)
        return known[key]

    return features


def membership(run, cohorts):
    """The AUC of telling training patients from the others by a low mean loss, and its standard error."""
    model, study = load_model(run)
    system, losses, members = system_for(study), [], []
    for cohort in cohorts:
        for split in ("train", "validation", "test"):
            cases = [case for case in cohort.cases if case.split == split and system.usable(case)]
            site = SiteView("attacker", system, cases, min_patients=1, declared_patients=0)
            scores = site.scores(model)
            loss = -np.log(np.where(site.labels, scores, 1 - scores))
            by_patient = np.bincount(site.patients, loss) / np.bincount(site.patients)
            losses += by_patient.tolist()
            members += [split == "train"] * len(by_patient)
    inside, outside = sum(members), len(members) - sum(members)
    return roc_auc_score(members, np.negative(losses)), np.sqrt(
        (inside + outside + 1) / (12 * inside * outside)
    )


def compare_privacy(sites, work):
    cohorts = [load_cohort(load_site(site), "ultrasound") for site in sites]
    rows = {
        "no privacy": (["privacy="], 1),
        "epsilon 8": ([], DRAWS),
        "epsilon 3": (["privacy.epsilon=3"], DRAWS),
        "probe, epsilon 8": (PROBE, DRAWS),
    }
    for name, (overrides, draws) in rows.items():
        study, aucs, attacks = load_study(STUDIES / "tn5000-private.yaml", overrides), [], []
        for draw in range(draws):
            run = work / f"{name} {draw}"
            with redirect_stdout(StringIO()):
                results = simulate(study, sites, run)
            aucs += [record.auc for record in results.evaluations if record.site == "all"]
            attacks.append(membership(run, cohorts))
        attack, error = np.mean(attacks, axis=0)
        print(
            f"{name}: test AUC {np.mean(aucs):.3f} {np.round(aucs, 3).tolist()}, "
            f"membership AUC {attack:.3f} (standard error {error:.3f})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["nodule", "image", "private"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        thyrofed("split", site_file(arguments.data, "tn5000", work), "--out", work / "sites", "--sites", 3)
        sites = sorted((work / "sites").glob("*.yaml"))
        if "nodule" in arguments.parts:
            thyrofed("simulate", STUDIES / "tn5000-nodule.yaml", *sites, "--out", work / "nodule")
        if "image" in arguments.parts:
            held_out = site_file(arguments.data, "tn3k", work)
            thyrofed("simulate", STUDIES / "tn5000-image.yaml", *sites, held_out, "--out", work / "image")
        if "private" in arguments.parts:
            with patch.object(learner, "features_of", remembering(learner.features_of)):
                compare_privacy(sites, work)


if __name__ == "__main__":
    main()
