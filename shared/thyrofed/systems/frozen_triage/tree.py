"""The triage tree, as data."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from thyrofed.settings import Strict

Verdict = Literal["benign", "malignant", "review"]
Branch = Annotated[
    Annotated[Verdict, Tag("verdict")] | Annotated["Fork", Tag("fork")],
    Discriminator(lambda given: "verdict" if isinstance(given, str) else "fork"),
]
# Of the largest lesion, each with its power of length.
SIZES = {"area_mm2": 2, "diameter_mm": 1, "perimeter_mm": 1}


class Fork(Strict):
    """A probability on its cut is above it. A size on its cut is below."""

    measure: Literal["probability", "area_mm2", "diameter_mm", "perimeter_mm"]
    cut: float = Field(ge=0)
    above: Branch
    below: Branch


PAPER_TREE = Fork(
    measure="probability",
    cut=0.5,
    above=Fork(measure="area_mm2", cut=300, above="review", below="malignant"),
    below=Fork(
        measure="diameter_mm",
        cut=7,
        above="review",
        below=Fork(measure="perimeter_mm", cut=35, above="review", below="benign"),
    ),
)


def _condition(fork: Fork, above: bool) -> str:
    signs = ("<", ">=") if fork.measure == "probability" else ("<=", ">")
    return f"{fork.measure} {signs[bool(above)]} {fork.cut:g}"


def follow(branch: Branch, measures: Mapping[str, float]) -> tuple[Verdict, str]:
    """The verdict, and the tests that led to it."""
    path = []
    while isinstance(branch, Fork):
        value = measures[branch.measure]
        above = value >= branch.cut if branch.measure == "probability" else value > branch.cut
        path.append(_condition(branch, above))
        branch = branch.above if above else branch.below
    return branch, ", ".join(path)


def rules(branch: Branch, *path: str) -> list[tuple[str, Verdict]]:
    if not isinstance(branch, Fork):
        return [(", ".join(path), branch)]
    above = rules(branch.above, *path, _condition(branch, True))
    return above + rules(branch.below, *path, _condition(branch, False))


def scaled(branch: Branch, factor: float) -> Branch:
    """With every cut on a size as for a lesion `factor` times as wide."""
    if not isinstance(branch, Fork):
        return branch
    changes: dict[str, Any] = {"above": scaled(branch.above, factor), "below": scaled(branch.below, factor)}
    if branch.measure in SIZES:
        changes["cut"] = float(f"{branch.cut * factor ** SIZES[branch.measure]:.3g}")
    return branch.model_copy(update=changes)
