"""Small CT series, written as scanners write them, of one lopsided object whose true values are known."""

import numpy as np
from pydicom import uid

from thyrofed_sim.phantoms.ct import Scanner, datasets

SCANNER = Scanner("Test", 32, pixel_mm=4.0, step_mm=5.0, noise_hu=0, blur_px=0, padded=False)


def body(slices=6, seed=0):
    """Air around a block of tissue, with bone at the front on the patient's right. All slices differ."""
    hu = np.full((slices, 32, 40), -1000, np.int16)
    hu[:, 6:26, 8:32] = np.random.default_rng(seed).integers(0, 100, (slices, 20, 24))
    hu[:, 8:10, 10:13] = 700
    return hu


def write(folder, hu, change=None, *, patient="P1", prefix="IM", **tags):
    """`change(data, number)` edits each slice. A tag that is None is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(datasets(hu.astype(np.float32), SCANNER, patient)):
        data.SOPInstanceUID = uid.generate_uid(entropy_srcs=[patient, prefix, str(number)])
        for keyword, value in tags.items():
            setattr(data, keyword, value)
            if value is None:
                delattr(data, keyword)
        if change:
            change(data, number)
        data.save_as(folder / f"{prefix}{number}", enforce_file_format=True)
    return folder
