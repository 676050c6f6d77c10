from dataclasses import replace

from tests.ptc_mas.bench import cases, ptc_mas, view
from thyrofed.systems.ptc_mas.folds import split_at


def test_every_patient_is_left_out_once_with_all_their_images():
    own = [replace(case, patient=str(n % 27)) for n, case in enumerate(cases(60))]
    splits = [split_at(view(ptc_mas(), own), fold, 5) for fold in range(5)]
    assert sorted(case.digest for _, out in splits for case in out) == sorted(case.digest for case in own)
    for kept, out in splits:
        assert not {case.patient for case in kept} & {case.patient for case in out}
        assert len(kept) + len(out) == 60


def test_a_site_whose_folds_would_be_under_its_minimum_leaves_nobody_out():
    kept, out = split_at(view(ptc_mas(), cases(24)), 0, 5)
    assert (len(kept), out) == (24, [])
