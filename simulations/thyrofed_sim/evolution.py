"""A genetic search: tournaments among the best settings so far, uniform crossover, and mutation."""

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

from thyrofed.plan import Choices, Search, Span, Values

MUTATION = 0.3  # the least chance that a key changes
STEP = 0.15  # the standard deviation of a change, as a share of the range
ATTEMPTS = 50


def next_generation(
    keys: Mapping[str, Choices],
    search: Search,
    generation: int,
    tried: Sequence[tuple[Values, float | None]],
    admits: Callable[[Values], bool],
) -> list[Values]:
    """Settings that `admits` takes as valid and new: `search.population` of them, unless they run out.

    They follow from the arguments alone, so a resumed or a lengthened search repeats its earlier generations.
    """
    random = Random(f"{search.seed}/{generation}")
    scored = sorted((pair for pair in tried if pair[1] is not None), key=lambda pair: -(pair[1] or 0))
    parents = [values for values, _ in scored[: search.population]]
    born = []
    for first in _spread_out(keys, search.population, random):
        for attempt in range(2 * ATTEMPTS):
            if parents and attempt < ATTEMPTS:
                child = _child(keys, parents, random)
            else:
                child = _spread_out(keys, 1, random)[0] if attempt else first
            if admits(child):
                born.append(child)
                break
    return born


def _spread_out(keys: Mapping[str, Choices], count: int, random: Random) -> list[Values]:
    """A Latin hypercube: each key's range is cut into `count` parts, and each part is drawn from once."""
    parts = {key: random.sample(range(count), count) for key in keys}
    return [
        {key: _at(choices, (parts[key][row] + random.random()) / count) for key, choices in keys.items()}
        for row in range(count)
    ]


def _at(choices: Choices, share: float) -> Any:
    if not isinstance(choices, Span):
        return choices[math.floor(share * len(choices))]
    return choices.at(round(share * (choices.steps - 1)) / (choices.steps - 1) if choices.steps else share)


def _child(keys: Mapping[str, Choices], parents: Sequence[Values], random: Random) -> Values:
    """`parents` are in order, the best first."""
    pair = [parents[min(random.choices(range(len(parents)), k=2))] for _ in range(2)]
    child = {key: random.choice(pair)[key] for key in keys}
    for key, choices in keys.items():
        if random.random() >= max(MUTATION, 1 / len(keys)):
            continue
        if isinstance(choices, Span):
            moved = choices.share(child[key]) + random.gauss(0, STEP)
            child[key] = _at(choices, min(max(moved, 0), 1))
        else:
            child[key] = random.choice(choices)
    return child
