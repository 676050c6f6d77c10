"""The dark squares of PTC-MAS's tests, with outlines where they are asked for."""

from dataclasses import replace

import numpy as np

from thyrofed.cases import Nodule
from thyrofed.study import Study
from thyrofed.systems import system_for

TINY = {
    "pretrained": False,
    "segmenter": {"network": "test_resnet", "size": 64, "width": 16},
    "members": ["in-mask", "densenet-masked", "test_resnet"],
    "densenet": {"size": 16, "blocks": 2, "layers": 1},
    "size": 32,
    "comparison_size": 32,
}
BRIEF = {"rounds": 1, "segmenter": {"rounds": 1}}


def edlc_tn(options=None, training=BRIEF, **study):
    options = TINY | (options or {})
    return system_for(
        Study(name="t", system="edlc-tn", target="lnm", options=options, training=training, **study)
    )


def outlined(cases):
    def traced(scan):
        x0, y0, x1, y1 = box = scan.nodules[0].box
        corners = np.array([(x0, y0), (x1 - 1, y0), (x1 - 1, y1 - 1), (x0, y1 - 1)], np.float32)
        return replace(scan, nodules=(Nodule(box, corners),))

    return [replace(x, digest=f"{x.digest} outlined", scans=tuple(map(traced, x.scans))) for x in cases]
