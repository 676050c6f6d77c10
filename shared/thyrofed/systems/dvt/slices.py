"""Which slices are used: the thyroid's run, the pairs in it, and a training draw."""

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import CtScan

SHORTEST_GLAND_MM = 4


def thyroid_run(logits: NDArray[np.floating], z_mm: NDArray[np.float64]) -> range:
    """The likeliest unbroken run of slices, each weighing as its thickness does. Empty if there is none.

    One gland is one run, so a doubtful slice within it is kept, and a stray one far from it is not.
    """
    thickness_mm = np.gradient(z_mm) if len(z_mm) > 1 else np.array([SHORTEST_GLAND_MM])
    totals = np.append(0, np.cumsum(logits * thickness_mm))
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    start = int(np.argmin(totals[: stop + 1]))
    return range(start, stop) if thickness_mm[start:stop].sum() >= SHORTEST_GLAND_MM else range(0)


def pairs_of(run: range, most: int) -> NDArray[np.intp]:
    """(pairs, 2) adjacent slices. An odd last slice joins the one below it, and a lone one joins itself.
    More pairs than `most` are thinned evenly."""
    count = min(-(-len(run) // 2), most)
    if count == -(-len(run) // 2):
        lower = np.minimum(np.arange(run.start, run.stop, 2), max(run.stop - 2, run.start))
    else:
        lower = np.linspace(run.start, run.stop - 2, 2 * count + 1)[1::2].round().astype(np.intp)
    return np.column_stack([lower, np.minimum(lower + 1, run.stop - 1)])


def draw_slices(scan: CtScan, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Half from anywhere, and half from the marked slices and their neighbours: in a whole chest the gland
    is one slice in twenty, and its ends are the hard part."""
    near = range(len(scan.pixels))
    if marked := scan.thyroid:
        reach = len(marked) // 2 + 1
        near = near[max(marked.start - reach, 0) : marked.stop + reach]
    anywhere = rng.integers(len(scan.pixels), size=count // 2)
    return np.append(anywhere, rng.integers(near.start, near.stop, size=count - count // 2))
