"""Colour and calipers on a scan. A model can learn them in place of the nodule."""

import numpy as np

from thyrofed.readers.screens import Pixels, chroma

_VIVID = 100  # chroma that no tinted grey map reaches
_PLUS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
_CROSS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])


def vivid_pixels(frame: Pixels) -> int:
    return 0 if frame.ndim == 2 else int(np.count_nonzero(chroma(frame) > _VIVID))


def has_calipers(scan: Pixels) -> bool:
    """Whether a thin, bright + or x is drawn anywhere: four bright arms, and darker between them."""
    reach, width = 4, scan.shape[1]
    rows, columns = np.nonzero(scan[reach:-reach, reach:-reach] >= 160)
    flat = scan.ravel()
    centres = (rows + reach) * width + columns + reach
    for arms, gaps in ((_PLUS, 3 * _CROSS), (_CROSS, 4 * _PLUS)):
        places = centres
        brightest_gap = np.maximum.reduce([flat[places + offset] for offset in gaps @ (width, 1)]).astype(
            np.int16
        )
        for offset in np.concatenate([step * arms for step in (3, 2)]) @ (width, 1):
            bright = flat[places + offset] > brightest_gap + 40
            places, brightest_gap = places[bright], brightest_gap[bright]
        if len(places):
            return True
    return False
