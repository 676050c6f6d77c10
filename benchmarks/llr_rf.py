"""llr-rf on real tables, through the command line, against scikit-learn on the pooled rows.

python -m benchmarks.llr_rf DATA [shengjing] [paper] [private] [tcga] [heart]

DATA holds tables/xi2022_shengjing, tables/tcga_thca and tables/uci_heart.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import yaml
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.command import STUDIES, thyrofed
from thyrofed.model import load_model
from thyrofed.systems.llr_rf.scoring import Fitted
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site

SPLITS = {"even": [], "skewed": ["--dirichlet", "0.1"]}
HEART_COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal disease"


def write_site(path, **features):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"features": features}))
    return path


def split(site, out, *how):
    if not out.exists():
        thyrofed("split", site, "--out", out, *how, quiet=True)
    return sorted(out.glob("*.yaml"))


def simulate(study, sites, run, *settings):
    overrides = [part for setting in settings for part in ("--set", setting)]
    seconds = thyrofed(
        "simulate", STUDIES / f"llr-rf-{study}.yaml", *sites, "--out", run, *overrides, quiet=True
    ).wall_s
    results = json.loads((run / "results.json").read_text())
    figures = {(row["arm"], row["model"]): row for row in results["evaluations"] if row["site"] == "all"}
    return results, figures, seconds


def section(results, title):
    return next(section for section in results["sections"] if section["title"] == title)


def shengjing_sites(data, work, how, seed=0):
    table = str(data / "tables" / "xi2022_shengjing" / "thyroid_clean.csv")
    whole = write_site(work / "shengjing.yaml", table=table, columns={"patient": "id", "malignant": "mal"})
    return split(whole, work / f"{how}-{seed}", "--sites", "4", "--seed", str(seed), *SPLITS[how])


def pooled_rows(sites, names):
    """Of the patients that the federation trained and tested on. Sites under the minimum take no part."""
    rows = {"train": [], "test": []}
    for site in map(load_site, sites):
        cases = load_cohort(site, "features").cases
        for side, kept in rows.items():
            own = [case for case in cases if case.split == side]
            kept += own * (len({case.patient for case in own}) >= site.policy.min_patients)
    x, y = (
        {side: np.array([read(case) for case in cases]) for side, cases in rows.items()}
        for read in (lambda c: [float(c.values[name]) for name in names], lambda c: c.labels["malignant"])
    )
    return x, y


def reference_auc(estimator, sites, names):
    x, y = pooled_rows(sites, names)
    return roc_auc_score(y["test"], estimator.fit(x["train"], y["train"]).predict_proba(x["test"])[:, 1])


def lasso_error(results, sites):
    """The largest difference from scikit-learn's coefficients, on standardised columns."""
    table = section(results, "Logistic coefficients")
    names, _, slopes = zip(*table["rows"][1:], strict=True)
    x, y = (sides["train"] for sides in pooled_rows(sites, names))
    cost = 1 / (float(table["text"].split()[-1].rstrip(".")) * len(y))
    lasso = LogisticRegression(C=cost, l1_ratio=1, solver="saga", tol=1e-10, max_iter=100_000)
    return np.abs(lasso.fit(StandardScaler().fit_transform(x), y).coef_[0] - slopes * x.std(axis=0)).max()


def shengjing(data, work, preset="fast", seeds=3):
    for how in SPLITS:
        for seed in range(seeds):
            sites, run = shengjing_sites(data, work, how, seed), work / f"run-{preset}-{how}-{seed}"
            results, figures, seconds = simulate("shengjing", sites, run, f"preset={preset}")
            model, study = load_model(run)
            mtry = int(section(results, "Importance in the forest")["text"].split("mtry is ")[1][0])
            forest = RandomForestClassifier(500, max_features=mtry, min_samples_leaf=5, random_state=0)
            logistic = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000))
            read, listed = Fitted.of(model).encoding.names, [f["name"] for f in study.options["features"]]
            print(
                f"Shengjing, {preset}, {how}, split seed {seed}: {seconds:.0f} s;",
                f"forest on {len(read)} characteristics {figures['federated', 'final']['auc']:.3f}",
                f"(scikit-learn {reference_auc(forest, sites, read):.3f});",
                f"logistic {figures['federated', 'logistic']['auc']:.3f}",
                f"(scikit-learn {reference_auc(logistic, sites, listed):.3f});",
                f"LASSO coefficients within {lasso_error(results, sites):.0e}",
            )


def paper(data, work):
    shengjing(data, work, "paper", seeds=1)


def private(data, work):
    """The noise is not seeded, so each figure is a mean over runs."""
    sites = shengjing_sites(data, work, "even")
    for epsilon in (1, 3, 8):
        runs = [work / f"run-private-{epsilon}-{run}" for run in range(5)]
        found = [simulate("shengjing", sites, run, f"privacy.epsilon={epsilon}")[1] for run in runs]
        aucs = [figures["federated", "final"]["auc"] for figures in found]
        print(f"Shengjing, epsilon {epsilon}: AUC {np.mean(aucs):.3f} ({min(aucs):.3f} to {max(aucs):.3f})")


def against_pooled(title, results, figures, seconds):
    print(
        f"{title}: {seconds:.0f} s with the pooled arm; {figures['federated', 'final']['cases']} test cases"
    )
    for model in ("final", "logistic", "lasso-logistic"):
        ours, pooled = figures["federated", model], figures["pooled", model]
        print(
            f"  {model}: AUC {ours['auc']:.4f} (pooled {pooled['auc']:.4f}),",
            f"accuracy {ours['accuracy']:.4f} (pooled {pooled['accuracy']:.4f})",
        )
    print(*(f"  {note}" for note in results["notes"]), sep="\n")


def tcga_sites(data, work):
    whole = write_site(
        work / "tcga.yaml",
        table=str(next((data / "tables" / "tcga_thca").glob("*.txt"))),
        skip_rows=2,
        columns={"patient": "bcr_patient_barcode", "lnm": "ajcc_nodes_pathologic_pn"},
        words={"lnm": {"N0": "no", "N1": "yes", "N1a": "yes", "N1b": "yes", "NX": None}},
    )
    return split(whole, work / "centers", "--by", "tissue_source_site")


def tcga(data, work):
    sites = tcga_sites(data, work)
    against_pooled(f"TCGA-THCA, {len(sites)} centers", *simulate("tcga", sites, work / "run-tcga"))


def heart_sites(data, work):
    return [
        write_site(
            work / "heart" / f"{table.name.split('.')[1]}.yaml",
            table=str(table),
            names=HEART_COLUMNS.split(),
            each_row_is_a_patient=True,
            words={"disease": dict.fromkeys("234", "1")},
        )
        for table in sorted((data / "tables" / "uci_heart").glob("*.data"))
    ]


def heart(data, work):
    against_pooled("Heart, 4 hospitals", *simulate("heart", heart_sites(data, work), work / "run-heart"))


def main():
    parts = {part.__name__: part for part in (shengjing, paper, private, tcga, heart)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the sites and the runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part '{unknown.pop()}'")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or parts:
            parts[name](arguments.data.resolve(), arguments.keep or Path(scratch))


if __name__ == "__main__":
    main()
