from dataclasses import replace

import numpy as np
import pytest

from tests.classifier.bench import view
from thyrofed.cases import Case
from thyrofed.systems.classifier.pace import Pace
from thyrofed.systems.classifier.settings import PacedTraining


def pace(count, share=1.0, each=1, min_patients=5, **training):
    cases = [Case(str(n), f"{n // each:05}", "train") for n in range(count)]
    return Pace(PacedTraining(**training), replace(view(None, cases), min_patients=min_patients), share)


@pytest.mark.parametrize("sizes", [(400, 400, 400), (2000, 300), (20_000, 4000, 1500)])
def test_every_site_takes_about_the_steps_of_the_pooled_arm(sizes):
    pooled = len(pace(sum(sizes)).batches(np.arange(sum(sizes)), 0, 0))
    for size in sizes:
        steps = len(pace(size, size / sum(sizes)).batches(np.arange(size), 0, 0))
        assert steps == pytest.approx(pooled, rel=0.15)


def test_the_rate_rises_as_the_share_falls_and_what_a_study_gives_is_kept():
    assert [pace(9, share).rate(None, 1) for share in (1, 4 / 9, 0.01)] == pytest.approx([1, 1.5, 2])
    given = pace(4000, 0.1, batch_size=7)
    assert (given.batch_size, given.rate(0.3, 1)) == (7, 0.3)


def test_the_parts_of_a_pass_show_one_picture_of_every_case():
    cases, site = np.repeat(np.arange(83), 1 + np.arange(83) % 3), pace(83, epochs=0.125)
    rounds = [cases[np.concatenate(site.batches(cases, number, 0))].tolist() for number in range(16)]
    for shown in (rounds[:8], rounds[8:]):
        assert sorted(np.concatenate(shown)) == list(range(83))
    assert set(rounds[0]) != set(rounds[8])


def test_no_round_rests_on_fewer_than_the_minimum_of_patients():
    site = pace(24, each=4, epochs=0.05)
    for number in range(60):
        assert len(set(np.concatenate(site.batches(np.arange(24), number, 0)) // 4)) >= 5
