import itertools

import nibabel
import numpy as np
import pytest

from tests.ct.samples import body, write
from thyrofed.readers import Unreadable
from thyrofed.readers.ct import read_volume
from thyrofed.readers.ct.marks import marked_slices

HU = body()
AFFINE = np.array([[-4.0, 0, 0, 100], [0, -4, 0, 100], [0, 0, 5, 0], [0, 0, 0, 1]])  # as `write` places it


def save(path, voxels, order=(0, 1, 2), signs=(1, 1, 1), affine=AFFINE):
    nibabel.Nifti1Image(voxels.T, affine).as_reoriented(np.column_stack([order, signs])).to_filename(path)
    return path


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_volume_and_a_mask_match_the_dicom_however_they_are_stored(tmp_path, order):
    dicom, mask = read_volume(write(tmp_path / "a", HU)), np.zeros(HU.shape, np.uint8)
    mask[1:3, 10, 12] = 1
    for signs in itertools.product((1, -1), repeat=3):
        volume = read_volume(save(tmp_path / "ct.nii.gz", HU, order, signs))
        assert np.array_equal(volume.hu, HU)
        assert np.allclose(volume.origins_mm, dicom.origins_mm)
        assert marked_slices(tmp_path, dicom, None, save(tmp_path / "m.nii", mask, order, signs)) == range(
            1, 3
        )


def test_what_is_no_ct_volume_is_refused(tmp_path):
    nibabel.Nifti1Image(HU.T, None).to_filename(tmp_path / "lost.nii")
    nibabel.Nifti1Image(np.zeros((4, 4, 4, 2)), AFFINE).to_filename(tmp_path / "phases.nii")
    save(tmp_path / "scaled.nii", (HU + 1000) / 2000)
    (tmp_path / "cut.nii.gz").write_bytes(save(tmp_path / "whole.nii.gz", HU).read_bytes()[:2000])
    causes = {
        "lost.nii": "which way",
        "phases.nii": "one volume",
        "scaled.nii": "Hounsfield",
        "cut.nii.gz": "cut",
    }
    for name, cause in causes.items():
        with pytest.raises(Unreadable) as error:
            read_volume(tmp_path / name)
        assert cause in error.value.cause


def test_marks(tmp_path):
    volume = read_volume(write(tmp_path / "a", HU))
    for cell in ("2-4", "2 – 4", "２-４", "2 to 4", "2..4"):
        assert marked_slices(tmp_path, volume, cell, None) == range(2, 5)
    assert marked_slices(tmp_path, volume, "3.0", None) == range(3, 4)
    for cell, cause in {"4-2": "downwards", "2-6": "has 6 slices", "2024-02-04": "a date"}.items():
        with pytest.raises(Unreadable, match=cause):
            marked_slices(tmp_path, volume, cell, None)
    masks = {"beyond the scan": body(9) == 700, "empty": HU > 5000, "no mask": HU}
    for cause, mask in masks.items():
        with pytest.raises(Unreadable, match=f"The mask m.nii: .*{cause}"):
            marked_slices(tmp_path, volume, None, save(tmp_path / "m.nii", mask.astype(np.int16)))
