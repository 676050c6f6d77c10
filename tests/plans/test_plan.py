import pytest

from thyrofed.errors import InputError
from thyrofed.plan import Span, load_plan
from thyrofed.study import load_study


@pytest.fixture
def load(tmp_path):
    def run(text, *overrides):
        (tmp_path / "study.yaml").write_text(f"system: angled\n{text}")
        return load_plan(tmp_path / "study.yaml", overrides)

    return run


def options_of(plan):
    return [(s.options["angle"], s.options["rounds"]) for s in map(plan.study, plan.grid())]


@pytest.mark.parametrize(
    ("text", "seeds"),
    [
        ("seeds: 3", (0, 1, 2)),
        ("seeds: 2\nseed: 7", (7, 8)),
        ("seeds: [5, 1, 5]", (5, 1)),
        ("seeds: [3]", (3,)),
    ],
)
def test_seeds(load, text, seeds):
    assert load(text).seeds == seeds


def test_dotted_and_nested_keys_and_ranges_make_a_grid(load):
    plan = load(
        "sweep:\n  options.angle: [1, 2e-1]\n  options: {rounds: {min: 1, max: 9, log: yes, steps: 3}}"
    )
    assert options_of(plan) == [(angle, rounds) for angle in (1, 0.2) for rounds in (1, 3, 9)]


def test_a_range_of_a_whole_key_gives_whole_numbers_and_no_other_does(load):
    plan = load("sweep: {options: {angle: {min: 1, max: 2, steps: 3}, rounds: {min: 1, max: 2, steps: 3}}}")
    assert options_of(plan) == [(angle, rounds) for angle in (1, 1.5, 2) for rounds in (1, 2)]


def test_a_narrow_range_keeps_its_digits():
    assert [Span(min=0.99, max=0.999).at(share) for share in (0, 0.25, 1)] == [0.99, 0.99225, 0.999]


def test_set_changes_fixes_and_removes_swept_keys(load, tmp_path):
    text = "seeds: 2\nsweep: {options.angle: [1, 2], options.rounds: [3, 4]}"
    assert options_of(load(text, "options.angle=0", "sweep.options.rounds=[5]")) == [(0, 5)]
    assert options_of(load(text, "sweep={options.angle: [3]}")) == [(3, 1)]
    assert options_of(load(text, "sweep.options.angle=")) == [(0.59, 3), (0.59, 4)]
    plain = load(text, "sweep=", "seeds=")
    assert plain == load_study(tmp_path / "study.yaml", ["sweep=", "seeds="])


def test_null_is_the_default_and_no_epsilon_is_no_privacy(load):
    text = "privacy: {epsilon: 3, delta: 1e-6}\noptions: {angle: 2}\n"
    plan = load(text + "sweep: {privacy.epsilon: [1, none, null], options.angle: [null]}")
    studies = list(map(plan.study, plan.grid()))
    assert [study.privacy and (study.privacy.epsilon, study.privacy.delta) for study in studies] == [
        (1, 1e-6),
        None,
        None,
    ]
    assert studies[0].options["angle"] == 0.59


def test_a_strategy_is_swept_whole_or_by_its_keys(load):
    whole = load("sweep: {strategy: [fedavg, {name: fedavgm, momentum: 0.9}]}")
    by_key = load("strategy: fedavgm\nsweep: {strategy.momentum: [0.9]}")
    assert whole.study(whole.grid()[1]) == by_key.study(by_key.grid()[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: 0", "seeds: Input should be greater"),
        ("seeds: 0, 1, 2", "seeds: Input should be a valid integer"),
        ("seeds: []", "at least 1"),
        ("seeds: [1]\nseed: 2", "not both"),
        ("sweep: [options.angle]", "a line for each key"),
        ("sweep: {seed: [1, 2]}", "repeat the study with `seeds`"),
        ("sweep: {options.angel: [1, 2]}", "Did you mean 'angle'"),
        ("sweep: {options.angle: [1, 9]}", "With options.angle = 9"),
        ("search: evolution\nsweep: {options.angle: {min: 1, max: 9}}", "With options.angle = 9"),
        ("sweep: {options.angle: 1}", "give a list"),
        ("sweep: {options.angle: {min: 1, max: 2}}", "needs `steps`"),
        ("sweep: {options.angle: {min: 2, max: 1, steps: 2}}", "below `max`"),
        ("sweep: {options.angle: {min: 0, max: 1, log: true, steps: 2}}", "above 0"),
        ("sweep: {options.angle: [1]}\nsearch: {population: 3}", "go with `name: evolution`"),
        ("sweep: {options.angle: [1]}\nsearch: genetic", "'grid' or 'evolution'"),
        ("sweep: {options.angle: [1], options: {angle: [2]}}", "given twice"),
        ("sweep: {strategy: [fedavg, fedavgm], strategy.momentum: [0.1]}", "With strategy = fedavg"),
        ("sweep: {" + ", ".join(f"k{n}: [1, 2, 3]" for n in range(40)) + "}", "1,000 is the most"),
        ("sweep: {options.angle: [1, 2]}\nsearch: {name: evolution, generations: 999}", "7,992 runs"),
    ],
)
def test_a_wrong_plan_is_refused_before_anything_runs(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
