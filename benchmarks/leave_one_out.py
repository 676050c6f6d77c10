"""Leave-one-center-out studies on real ultrasound and real tables, with the local and pooled arms.

python -m benchmarks.leave_one_out DATA OUT [ultrasound] [heart] [tcga]

DATA holds ultrasound/tn5000, tn3k and ddti, and tables/uci_heart and tcga_thca. Each report is left in
OUT/NAME/run, and the same command again resumes.
"""

from statistics import fmean

from benchmarks.command import STUDIES, chosen_parts, thyrofed
from benchmarks.gap import Bench
from benchmarks.llr_rf import heart_sites, tcga_sites
from thyrofed_server.report.findings import over_centers
from thyrofed_server.report.trials import trials
from thyrofed_server.report.wording import decimal, with_interval
from thyrofed_server.results import load_results


def ultrasound_sites(data, work):
    bench, scanners = Bench(data, work), work / "sites" / "scanners"
    if not scanners.exists():
        thyrofed("split", *bench.sites("tn5000"), "--by", "scanner", "--out", scanners)
    return [*sorted(scanners.glob("*.yaml")), *bench.sites("tn3k")]


def on_suspicion(data, work):
    """DDTI has no pathology, so it is no center among the others. It validates the model without TN3K."""
    (work / "ddti.yaml").write_text("model: run/model/without-tn3k\n")
    thyrofed(
        "simulate", work / "ddti.yaml", *Bench(data, work).sites("ddti"), "--out", work / "ddti", quiet=True
    )
    row = load_results(work / "ddti").evaluations[0]
    print(f"DDTI, TI-RADS 4a to 5 against 2 and 3, {row.cases} images: {with_interval(row.auc, row.auc_ci)}")


SITES = {"ultrasound": ultrasound_sites, "heart": heart_sites, "tcga": tcga_sites}


def show(results):
    print("| Held out | Patients | Federated (95% CI) | Pooled data | Other sites alone: mean | Best |")
    print("|---|---|---|---|---|---|")
    for trial in trials(results):
        if trial.cohort == "external":
            row, others = trial.pooled, {c.theirs.arm: c.theirs.auc for c in trial.rivals}
            alone = [auc for arm, auc in others.items() if arm.startswith("local:")]
            figures = map(decimal, (others["pooled"], fmean(alone), max(alone)))
            cells = (trial.held_out, str(row.patients), with_interval(row.auc, row.auc_ci), *figures)
            print(f"| {' | '.join(cells)} |")
    print(*over_centers(results), *results.notes, sep="\n")


def main():
    data, out, parts = chosen_parts(__doc__, SITES)
    for name in parts:
        work = out / name
        sites = SITES[name](data.resolve(), work)
        seconds = thyrofed(
            "simulate", STUDIES / f"{name}-each.yaml", *sites, "--out", work / "run", quiet=True
        ).wall_s
        print(f"\n{name}, in {seconds:.0f} s: {work / 'run' / 'report.html'}")
        show(load_results(work / "run"))
        if name == "ultrasound":
            on_suspicion(data.resolve(), work)


if __name__ == "__main__":
    main()
