"""How far federated training on whole images falls short of pooled data.

python -m benchmarks.gap DATA OUT [pooled] [strategies] [fine-tuned] [gap]

DATA holds ultrasound/tn5000, tn3k and ddti. Only `gap` prints figures of test patients and unseen centers;
the other parts are for choosing, and print validation figures. Each run stays in OUT, and is not repeated.
"""

import time
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from statistics import fmean

import pandas as pd
import yaml

from benchmarks.command import STUDIES, chosen_parts, thyrofed
from thyrofed.lasting import Shelf
from thyrofed.study import load_study
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_server.results import load_results
from thyrofed_sim.simulation import Simulator, load_sites

SEEDS = (0, 1, 2)
POOLED = {f"rate {rate}": [f"training.head_rate={rate}"] for rate in (0.0045, 0.009, 0.018, 0.036)}
POOLED |= {"batches of 16": ["training.head_rate=0.018", "training.batch_size=16"]}
STRATEGIES = {name: [] for name in ("fedsgd", "fedavg", "fedprox", "fedavgm", "scaffold")}
STRATEGIES |= {name: ["strategy.rate=0.05"] for name in ("fedadam", "fedyogi")}
FINE_TUNED = {"following the sites": [], "12 at 0.002": ["training.batch_size=12", "training.rate=0.002"]}


class Bench:
    def __init__(self, data, out):
        self.data, self.out = data.resolve() / "ultrasound", out.resolve()
        self.sites = cache(self._sites)
        self._simulator = cache(lambda files: Simulator(load_sites(files)))

    def run(self, name, sites, overrides, study="gap"):
        folder = self.out / "runs" / name
        if not (folder / "results.json").exists():
            began = time.process_time()
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
                self._simulator(sites).run(load_study(STUDIES / f"{study}.yaml", overrides), folder)
            print(f"({name}: {time.process_time() - began:.0f} s of CPU)", flush=True)
        return load_results(folder)

    def _sites(self, name):
        """TN5000's patients train, validate or test alike in every cut."""
        if name == "even":
            return self._cut(self._site("source", self._table("tn5000")), name, "--sites", 3)
        if name == "eight":
            return self._cut(*self.sites("tn5000"), name, "--sites", 8)
        if name.startswith("skew"):
            return self._cut(
                *self.sites("tn5000"), name, "--sites", 3, "--dirichlet", 0.5, "--seed", name[4:]
            )
        table = self._table(name)
        if name == "tn5000":
            cohorts = [load_cohort(load_site(path), "ultrasound") for path in self.sites("even")]
            table["split"] = table["patient"].map({k: v for x in cohorts for k, v in x.patients.items()})
        if name == "ddti":  # suspicion, not cancer
            table["malignant"] = table["tirads"].map({"2": 0, "3": 0, "4a": 1, "4b": 1, "4c": 1, "5": 1})
            table = table.dropna(subset="malignant").astype({"malignant": int})
        if name != "tn5000":
            table = table.drop(columns="annotation")
        return (self._site(name, table),)

    def _table(self, name):
        table = pd.read_csv(self.data / name / "cases.csv", dtype=str)
        return table.assign(**{x: f"{self.data / name}/" + table[x] for x in ("image", "annotation")})

    def _site(self, name, table):
        path = self.out / "sites" / f"{name}.yaml"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            table.to_csv(path.with_suffix(".csv"), index=False)
            path.write_text(yaml.safe_dump({"ultrasound": {"table": f"{name}.csv"}}))
        return path

    def _cut(self, source, name, *how):
        folder = self.out / "sites" / name
        if not folder.exists():
            thyrofed("split", source, "--out", folder, *how)
        return tuple(sorted(folder.glob("*.yaml")))


def figures(aucs):
    return f"{fmean(aucs):.3f} ({', '.join(f'{auc:.3f}' for auc in aucs)})"


def validation(bench, title, sites_of, overrides, seeds=SEEDS, study="gap"):
    runs = [
        bench.run(f"{title} {n}", sites_of(n), ["compare=[]", f"seed={n}", *overrides], study) for n in seeds
    ]
    print(f"{title}: validation AUC {figures([run.models[0].validation_auc for run in runs])}", flush=True)


def pooled(bench):
    """All of TN5000 as one site is the pooled arm of the even and the skewed cuts."""
    for name, overrides in POOLED.items():
        validation(bench, f"pooled, {name}", lambda _: bench.sites("tn5000"), ["sites=tn5000", *overrides])


def strategies(bench):
    for name, keys in STRATEGIES.items():
        validation(
            bench, f"skew, {name}", lambda seed: bench.sites(f"skew{seed}"), [f"strategy={name}", *keys]
        )


def fine_tuned(bench):
    for cut, alone in (("tn5000", ["sites=tn5000"]), ("eight", [])):
        for name, overrides in FINE_TUNED.items():
            sites_of = lambda _, cut=cut: bench.sites(cut)  # noqa: E731
            validation(
                bench, f"fine-tuned, {cut}, {name}", sites_of, alone + overrides, (0,), "gap-fine-tuned"
            )


def gap(bench):
    scenarios = {
        "even": (lambda _: bench.sites("even"), ("tn3k", "ddti")),
        "skew": (lambda seed: bench.sites(f"skew{seed}"), ("tn3k", "ddti")),
        "two hospitals": (lambda _: bench.sites("tn5000") + bench.sites("tn3k"), ("ddti",)),
    }
    for name, (training, unseen) in scenarios.items():
        found = defaultdict(lambda: defaultdict(list))
        for seed in SEEDS:
            sites = training(seed) + sum(map(bench.sites, unseen), ())
            results = bench.run(f"{name} {seed}", sites, [f"seed={seed}", f"held_out=[{', '.join(unseen)}]"])
            for place, aucs in aucs_by_place(results, apart=name == "two hospitals").items():
                alone = [auc for arm, auc in aucs.items() if arm.startswith("local:")]
                for arm, auc in (
                    ("federated", aucs["federated"]),
                    ("pooled", aucs["pooled"]),
                    ("best alone", max(alone)),
                    ("worst alone", min(alone)),
                ):
                    found[place][arm].append(auc)
        for place, arms in found.items():
            print(
                f"{name}, {place}: " + "; ".join(f"{arm} {figures(x)}" for arm, x in arms.items()), flush=True
            )


def aucs_by_place(results, *, apart):
    """Unseen centers are never pooled with each other: DDTI's label is another one."""
    found = defaultdict(dict)
    for record in results.evaluations:
        inside, together = record.cohort == "internal", record.site == "all"
        if (inside and (together or apart)) or not (inside or together):
            found[f"{'test patients of' if inside else 'unseen'} {record.site}"][record.arm] = record.auc
    return found


PARTS = {"pooled": pooled, "strategies": strategies, "fine-tuned": fine_tuned, "gap": gap}


def main():
    data, out, parts = chosen_parts(__doc__, PARTS)
    bench = Bench(data, out)
    with Shelf().lent():  # so that the frozen network sees each image once
        for part in parts:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
