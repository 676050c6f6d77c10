import numpy as np

from tests.llr_rf.bench import parts_of
from thyrofed.systems.llr_rf.boosting import StumpCounts, adaboost, margins


def test_adaboost_equals_the_textbook_loop_on_bins_of_enough_patients(bench):
    table = bench.complete(adaboost(bench.encoding, bench.repeats, 12, 5))["table"].array
    merged = [part for part in parts_of(bench.fed) if isinstance(part, StumpCounts)][-1].merged.array[0]
    codes = bench.table.codes[bench.first]
    bins = np.array([own[column] for own, column in zip(merged, codes.T, strict=True)])
    patients = bench.view.patients[bench.first]
    assert min(len(set(patients[row == number])) for row in bins for number in set(row)) >= 5

    signs = 2 * bench.y[bench.first] - 1
    stumps = [side * np.where(row > cut, 1, -1) for row in bins for cut in set(row) for side in (1, -1)]
    weights, votes, voice = np.ones(len(signs)), 0, 0
    for _ in range(12):
        errors = [np.average(stump != signs, weights=weights) for stump in stumps]
        stump, say = stumps[np.argmin(errors)], np.log((1 - min(errors)) / min(errors)) / 2
        weights, votes, voice = weights * np.exp(say * (stump != signs)), votes + say * stump, voice + say
    np.testing.assert_allclose(margins(table, codes)[0], votes / voice, atol=1e-3)
