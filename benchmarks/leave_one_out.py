"""Leave-one-center-out studies on real tables, with the local and pooled arms.

python -m benchmarks.leave_one_out DATA OUT [heart] [tcga]

DATA holds tables/uci_heart and tables/tcga_thca. Each report is left in OUT/NAME/run, and the same command
again resumes.
"""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks.llr_rf import STUDIES, heart_sites, tcga_sites, thyrofed
from thyrofed_server.report.findings import over_centers
from thyrofed_server.report.trials import trials
from thyrofed_server.report.wording import decimal, with_interval
from thyrofed_server.results import load_results

SITES = {"heart": heart_sites, "tcga": tcga_sites}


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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("tables", nargs="*", help="by default both")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(SITES):
        parser.error(f"there is no table '{unknown.pop()}'")
    for name in arguments.tables or SITES:
        work = arguments.out / name
        sites = SITES[name](arguments.data.resolve(), work)
        seconds = thyrofed("simulate", STUDIES / f"{name}-each.yaml", *sites, "--out", work / "run")
        print(f"\n{name}, in {seconds:.0f} s: {work / 'run' / 'report.html'}")
        show(load_results(work / "run"))


if __name__ == "__main__":
    main()
