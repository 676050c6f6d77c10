import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.ct.samples import body, write
from thyrofed.readers import Unreadable
from thyrofed.readers.ct import read_volume

HU = body()
HU[:, 0, 0] = -1024


def series(folder, syntax, bits, signed, damage=lambda stream: stream):
    """Signed values are stored as they are, in two's complement of `bits` bits."""
    tags = {"BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": int(signed)}
    write(folder, HU, RescaleIntercept=0 if signed else -1024, **tags)
    for number, path in enumerate(sorted(folder.iterdir())):
        stored = HU[number] if signed else (HU[number] + 1024).astype(np.uint16)
        if syntax == uid.JPEG2000Lossless:
            stream = imagecodecs.jpeg2k_encode(stored, codecformat="j2k", reversible=True, bitspersample=bits)
        else:
            stream = imagecodecs.jpeg8_encode(
                stored.view(np.uint16) & (2**bits - 1), lossless=True, bitspersample=bits
            )
        data = pydicom.dcmread(path)
        data.PixelData = encapsulate([damage(stream) if number == 3 else stream])
        data["PixelData"].is_undefined_length = True
        data.file_meta.TransferSyntaxUID = syntax
        data.save_as(path)
    return folder


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
@pytest.mark.parametrize(("bits", "signed"), [(12, False), (12, True), (16, False), (16, True)])
def test_the_values_are_the_true_ones_and_those_of_pydicom_s_own_plugins(tmp_path, syntax, bits, signed):
    np.testing.assert_array_equal(read_volume(series(tmp_path, syntax, bits, signed)).hu, HU)
    plugin = "pylibjpeg" if syntax == uid.JPEG2000Lossless else "gdcm"
    theirs = pydicom.pixels.pixel_array(tmp_path / "IM0", decoding_plugin=plugin).astype(int)
    np.testing.assert_array_equal(theirs - 1024 * (not signed), HU[0])


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
@pytest.mark.parametrize("damage", [lambda stream: stream[: len(stream) * 2 // 3], lambda _: bytes(40)])
def test_a_slice_that_is_cut_short_within_a_whole_file_is_named(tmp_path, syntax, damage):
    with pytest.raises(Unreadable, match="IM3: The DICOM file is damaged"):
        read_volume(series(tmp_path, syntax, 16, False, damage))
