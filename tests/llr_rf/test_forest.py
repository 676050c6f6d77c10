from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from tests.llr_rf.bench import parts_of
from thyrofed.systems.llr_rf import forest as forests
from thyrofed.systems.llr_rf import steps
from thyrofed.systems.llr_rf.encoding import Table
from thyrofed.systems.llr_rf.forest import Grower, vote_shares
from thyrofed.systems.llr_rf.newton import whole_repeats
from thyrofed.systems.llr_rf.nodes import NONE, NodeClasses, NodePatients
from thyrofed.systems.llr_rf.repeats import bootstrap_weights, patient_keys
from thyrofed_sim.phantoms.features import nodule_rows


def grow(bench, trees, mtry=2, repeat=1, depth=12):
    bench.fed.asked.clear()
    grower = Grower(bench.encoding, bench.repeats, len(bench.y), 0.6, 5, depth, 0, bench.fed.progress)
    return bench.complete(grower.grow("test", whole_repeats([repeat] * trees), np.full(trees, mtry)))


def drawn(bench, trees):
    """(trees, rows): how often each row is in each tree's bag."""
    weights = bootstrap_weights(patient_keys(bench.view), "test 0", np.arange(trees))
    return weights[:, bench.view.patients].astype(int) * bench.first


def walk(forest, codes, node, weights):
    """Each node of a tree, with the weights of the rows that reach it."""
    tested, cuts, left = (forest.tensors[key].array for key in ("characteristics", "cuts", "left"))
    yield node, weights
    if tested[node] != NONE:
        right = codes[:, tested[node]] > cuts[node]
        yield from walk(forest, codes, left[node], weights * ~right)
        yield from walk(forest, codes, left[node] + 1, weights * right)


def test_every_leaf_has_enough_patients_and_votes_with_its_majority(bench):
    forest, shares, leaves = grow(bench, 20), np.zeros(len(bench.y)), 0
    is_leaf, votes = forest.tensors["characteristics"].array == NONE, forest.tensors["votes"].array
    for root, bag in enumerate(drawn(bench, 20)):
        for node, weights in walk(forest, bench.table.codes, root, bag):
            assert bench.patients(weights > 0) >= 5
            assert votes[node] == 1 + np.sign(weights @ (2 * bench.y - 1)) or node == root
            leaves += is_leaf[node]
        for node, reached in walk(forest, bench.table.codes, root, np.ones(len(bag))):
            shares += is_leaf[node] * reached * votes[node] / 40
    assert leaves > 200
    np.testing.assert_allclose(vote_shares(forest.tensors, bench.table.codes, 1)[0], shares)


def test_labels_are_counted_only_in_bins_of_enough_patients(bench):
    forest, codes, checked = grow(bench, 5), bench.table.codes, 0
    reach = dict(pair for root, bag in enumerate(drawn(bench, 5)) for pair in walk(forest, codes, root, bag))
    for query in (part for part in parts_of(bench.fed) if isinstance(part, NodeClasses)):
        above = sum(len(level.cuts.array) for level in query.levels)
        starts = iter(query.starts.array)
        for node, slot in zip(*np.nonzero(query.candidates.array != NONE), strict=True):
            column = query.candidates.array[node, slot]
            merged = np.cumsum([next(starts) for _ in range(bench.encoding.bins[column])])
            for number in set(merged):
                assert bench.patients((reach[above + node] > 0) & (merged[codes[:, column]] == number)) >= 5
                checked += 1
    assert checked > 300


def test_the_root_takes_the_split_with_the_least_gini_impurity(bench):
    forest = grow(bench, 5, mtry=14, depth=1)

    def impurity(weights):
        return 2 * (weights @ bench.y) * (weights @ ~bench.y) / max(weights.sum(), 1)

    decrease = np.zeros(14)
    for root, bag in enumerate(drawn(bench, 5)):
        after = {
            (column, cut): impurity(bag * (codes > cut)) + impurity(bag * (codes <= cut))
            for column, codes in enumerate(bench.table.codes.T)
            for cut in range(codes.max())
        }
        best = min(after, key=after.get)
        assert tuple(forest.tensors[key].array[root] for key in ("characteristics", "cuts")) == best
        decrease[best[0]] += impurity(bag) - after[best]
    np.testing.assert_allclose(forest.importances, decrease)


def test_it_scores_new_nodules_as_scikit_learns_forest_does(bench):
    rows = nodule_rows(800, 0.5, 9)
    new, labels = Table.read(bench.encoding, rows), [row["malignant"] == "1" for row in rows]
    ours = vote_shares(grow(bench, 300, repeat=0).tensors, new.codes, 1)[0]
    reference = RandomForestClassifier(150, max_features=2, min_samples_leaf=5, random_state=0)
    theirs = reference.fit(bench.table.codes, bench.y).predict_proba(new.codes)[:, 1]
    assert roc_auc_score(labels, ours) == pytest.approx(roc_auc_score(labels, theirs), abs=0.01)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.97


def test_round_trips_depend_on_depth_and_not_on_trees(bench):
    for trees in (10, 300):
        grow(bench, trees, depth=4)
        assert len(bench.fed.asked) == 8


def test_a_restarted_site_gives_the_same_answers_and_the_screen_reads_no_label(bench):
    grow(bench, 5, repeat=0)
    screens = [part for part in parts_of(bench.fed) if isinstance(part, NodePatients)]
    in_order = [screen.answer(bench.view) for screen in screens]
    cases = [replace(case, labels={"malignant": False}) for case in reversed(bench.view.cases)]
    np.testing.assert_array_equal(screens[4].answer(replace(bench.view, cases=cases, _kept={})), in_order[4])
    np.testing.assert_array_equal(screens[2].answer(bench.view), in_order[2])


def test_answers_that_are_too_large_travel_in_pieces(bench, monkeypatch):
    whole = grow(bench, 20)
    for module in (forests, steps):
        monkeypatch.setattr(module, "MAX_NUMBERS", 800)
    pieces = grow(bench, 20)
    assert max(query.answer(bench.view).size for query in bench.fed.asked) <= 800
    assert {k: v.digest for k, v in pieces.tensors.items()} == {k: v.digest for k, v in whole.tensors.items()}


def test_trees_that_do_not_fit_in_memory_grow_in_waves(bench, monkeypatch):
    whole = vote_shares(grow(bench, 60).tensors, bench.table.codes, 1)[0]
    monkeypatch.setattr(forests, "MAX_CELLS", 25 * len(bench.y))
    waves = vote_shares(grow(bench, 60).tensors, bench.table.codes, 2)
    assert np.corrcoef([whole, *waves]).min() > 0.95
