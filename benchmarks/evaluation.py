"""How close the pooled AUC is to the exact one, and how often the intervals hold the truth.

The scores are synthetic. Run it from the repository's root: python -m benchmarks.evaluation
"""

import time
from statistics import NormalDist

import numpy as np

from tests.scored_sites import candidates, draw, federation, joined
from thyrofed.evaluation import evaluate
from thyrofed.stats.auc import exact_areas

DRAWS = 1000
SEPARATION = 1.5
TRUE_AUC, TRUE_SENSITIVITY = NormalDist().cdf(SEPARATION / 2**0.5), NormalDist().cdf(SEPARATION / 2)


def main():
    print(
        "patients  images  mean error  largest error  AUC covered  sensitivity covered  equal models, p<0.05"
    )
    for patients, images in ((20, 1), (40, 1), (40, 5), (170, 1), (670, 1)):
        rng, found = np.random.default_rng(0), []
        for _ in range(DRAWS):
            sites = {name: draw(rng, patients, images=images, separations=[SEPARATION] * 2) for name in "abc"}
            assessment = evaluate(federation(sites), candidates(2), cohort="internal", held_out=None)
            row = assessment.evaluations[0]
            found.append(
                (
                    row.auc - exact_areas(*joined(sites))[0].auc,
                    row.auc_ci[0] <= TRUE_AUC <= row.auc_ci[1],
                    row.sensitivity_ci[0] <= TRUE_SENSITIVITY <= row.sensitivity_ci[1],
                    assessment.comparisons[0].p < 0.05,
                )
            )
        errors, *shares = np.transpose(found)
        rates = "  ".join(f"{share.mean():15.1%}" for share in shares)
        print(
            f"{3 * patients:8}  {images:6}  {errors.mean():10.4f}  {abs(errors).max():13.4f}{rates}",
            flush=True,
        )

    rng = np.random.default_rng(0)
    fed = federation({f"s{n}": draw(rng, 10_000, separations=[SEPARATION] * 10) for n in range(10)})
    start = time.process_time()
    evaluate(fed, candidates(10), cohort="internal", held_out=None)
    print(f"10 models on 10 sites of 10,000 patients: {time.process_time() - start:.1f} s of CPU time")


if __name__ == "__main__":
    main()
