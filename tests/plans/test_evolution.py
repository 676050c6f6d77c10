import math
from statistics import median

from thyrofed.plan import Search, Span
from thyrofed_sim.evolution import next_generation

KEYS = {
    "rate": Span(min=1e-5, max=1, log=True),
    "depth": Span(min=1, max=20, whole=True),
    "kind": ("a", "b", "c"),
}


def fitness(values):
    return (
        -((math.log10(values["rate"]) + 2) ** 2) - (values["depth"] - 14) ** 2 / 16 - (values["kind"] != "b")
    )


def search(keys=KEYS, judge=fitness, valid=lambda values: True, **options):
    settings, tried, seen = Search(name="evolution", **options), [], []

    def admits(values):
        is_new = values not in seen and valid(values)
        seen.append(values)
        return is_new

    for generation in range(settings.generations):
        born = next_generation(keys, settings, generation, tried, admits)
        tried += [(values, judge(values)) for values in born]
    return tried


def test_it_beats_as_many_random_draws():
    def shortfall(**options):
        return median(-max(score for _, score in search(seed=seed, **options)) for seed in range(30))

    assert shortfall(population=8, generations=8) < shortfall(population=64, generations=1) / 3


def test_more_generations_repeat_the_earlier_ones_and_stay_in_bounds():
    short, long = search(generations=2), search(generations=5)
    assert (long[:16], len(long)) == (short, 40)
    assert all(1e-5 <= values["rate"] <= 1 and values["depth"] in range(1, 21) for values, _ in long)


def test_a_small_space_is_used_up_without_its_invalid_settings_even_if_every_run_fails():
    keys = {"kind": ("a", "b"), "size": Span(min=0, max=1, steps=3)}
    tried = search(keys, lambda values: None, lambda values: values != {"kind": "a", "size": 1}, population=2)
    assert sorted(tuple(values.values()) for values, _ in tried) == [
        ("a", 0),
        ("a", 0.5),
        *(("b", size) for size in (0, 0.5, 1)),
    ]
