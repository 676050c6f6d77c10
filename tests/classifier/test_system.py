import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from tests.classifier.bench import answer, cases, classifier, view
from tests.plain_federation import PlainFederation
from thyrofed.blobs import Blob
from thyrofed.cases import Scan

REGIONS = {"input": "image", "pooling": "regions", "size": 64}


def trained(system):
    sites = {name: cases(40, seed) + cases(24, seed + 9, "validation") for seed, name in enumerate("ab")}
    return system.run(PlainFederation(system, sites)).model


@pytest.mark.parametrize(
    ("options", "training"),
    [({}, {}), ({}, {"fine_tune": 0}), ({"input": "image"}, {"epochs": 4}), (REGIONS, {"epochs": 4})],
)
def test_it_learns(options, training):
    system = classifier(options, {"rounds": 4} | training)
    model, unseen = trained(system), view(system, cases(60, 5))
    scores = system.score(model, unseen)
    assert roc_auc_score(unseen.labels, scores) > 0.9
    assert np.mean((scores >= model.threshold) == unseen.labels) > 0.75


def test_regions_score_alike_remembered_or_not_and_never_read_annotations():
    system = classifier(REGIONS, {"rounds": 1})
    model, own = trained(system), cases(5, 7, scans=2)
    bare = [[Scan(scan.pixels) for scan in case.scans] for case in own]
    scores = system.score(model, view(system, own))
    np.testing.assert_array_equal(scores, system._learner().predict(model.tensors, bare))
    np.testing.assert_array_equal(scores, system.score(model, view(system, own)))
    assert len(set(scores)) == 5


def test_one_seed_gives_one_answer_in_any_process_and_after_any_other_site():
    system = classifier()
    other_site = answer(system, view(system, cases(20), "b")).change
    change = answer(system, view(system, cases(20))).change
    code = (
        "from tests.classifier.bench import *; from thyrofed.blobs import Blob; s = classifier();"
        "print(Blob(answer(s, view(s, cases(20))).change).digest)"
    )
    alone = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert alone.strip() == Blob(change).digest
    assert not np.array_equal(change, other_site)
    reseeded = classifier(seed=1)
    assert not np.array_equal(change, answer(reseeded, view(reseeded, cases(20))).change)


def test_a_case_scores_the_mean_logit_of_its_annotated_scans():
    system = classifier(training={"rounds": 1})
    model, (case,) = trained(system), cases(1, 7, scans=3)
    bare = Scan(case.scans[0].pixels)
    each = system.score(model, view(system, [replace(case, scans=(scan,)) for scan in case.scans]))
    together = system.score(model, view(system, [replace(case, scans=(bare, *case.scans))]))
    assert logit(together[0]) == pytest.approx(logit(each).mean(), abs=1e-5)
    assert not system.usable(replace(case, scans=(bare,)))
    assert classifier({"input": "image"}).usable(replace(case, scans=(bare,)))
