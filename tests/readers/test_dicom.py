import io
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.readers.samples import AREA, dicom, region, save, screen
from thyrofed.readers import Unreadable
from thyrofed.readers.ultrasound import read_screen, read_ultrasound

GREY = screen()
RGB = np.dstack([GREY] * 3)
YBR = np.dstack([GREY, np.full_like(GREY, 128), np.full_like(GREY, 128)])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "IM0001"


def as_jpeg(frames, **options):
    data, streams = dicom(YBR, "YBR_FULL"), []
    for frame in frames:
        Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG", quality=95, subsampling=1)
        streams.append(stream.getvalue())
    data.PhotometricInterpretation, data.NumberOfFrames = "YBR_FULL_422", len(frames)
    data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    data.PixelData = encapsulate(streams, **options)
    return data


@pytest.mark.parametrize(
    "data", [as_jpeg([RGB]), as_jpeg([RGB], fragments_per_frame=3, has_bot=False), dicom(YBR, "YBR_FULL")]
)
def test_ybr_is_converted_once(path, data):
    assert read_screen(save(data, path)).frames[0].mean(axis=(0, 1)) == pytest.approx(
        [GREY.mean()] * 3, abs=0.5
    )


@pytest.mark.parametrize("data", [dicom(YBR, "RGB"), dicom(RGB, "YBR_FULL")])
def test_a_colour_tag_that_lies_is_refused(path, data):
    with pytest.raises(Unreadable, match="colour tag"):
        read_screen(save(data, path))


def test_a_tinted_scan_is_b_mode(path):
    assert read_ultrasound(save(dicom((RGB * (1, 0.85, 0.6)).astype("u1"), "RGB"), path)).mode is None


def test_a_16_bit_palette_is_applied_and_scaled(path):
    data = dicom(255 - GREY, "PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        data.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        data.add_new(
            f"{colour}PaletteColorLookupTableData", "OW", (np.arange(256, dtype="<u2")[::-1] << 8).tobytes()
        )
    assert np.array_equal(read_screen(save(data, path)).frames[0], RGB)


@pytest.mark.parametrize(
    "data", [dicom(255 - GREY, "MONOCHROME1"), dicom(GREY.astype("u2") << 8), dicom(GREY.astype("u2") << 4)]
)
def test_inverted_and_deep_grey(path, data):
    assert np.array_equal(read_screen(save(data, path)).frames[0], GREY)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_lossless_codecs(path, syntax):
    data = dicom(GREY)
    data.compress(syntax)
    assert np.array_equal(read_screen(save(data, path)).frames[0], GREY)


def test_deflated_and_bare_files(path):
    data = dicom(np.stack([GREY, GREY]))
    data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert np.array_equal(read_screen(save(data, path)).frames[1], GREY)
    data = dicom(GREY)
    del data.file_meta
    data.save_as(path, implicit_vr=True)
    assert np.array_equal(read_screen(path).frames[0], GREY)


def test_a_long_loop_is_never_held_whole(path):
    loop = np.repeat(GREY[None], 700, axis=0)
    loop[-1] = screen(1)
    save(dicom(loop), path)
    tracemalloc.start()
    frames = read_screen(path).frames
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < loop.nbytes / 8
    assert len(frames) == 8
    assert np.array_equal(frames[-1], loop[-1])


def test_video_is_refused_by_name(path):
    data = as_jpeg([RGB])
    data.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    with pytest.raises(Unreadable, match=r"video \(MPEG-4"):
        read_screen(save(data, path))


@pytest.mark.parametrize("declared", [2, 4])
@pytest.mark.parametrize(
    "make",
    [
        lambda: dicom(np.stack([GREY] * 3)),
        lambda: as_jpeg([RGB] * 3),
        lambda: as_jpeg([RGB] * 3, has_bot=False),
    ],
)
def test_frame_counts_are_compared(path, make, declared):
    data = make()
    data.NumberOfFrames = declared
    with pytest.raises(Unreadable, match=f"declares {declared} frames, but 3"):
        read_screen(save(data, path))


@pytest.mark.parametrize("kept", [0.001, 0.01, 0.5, 0.98])
@pytest.mark.parametrize("data", [dicom(GREY), as_jpeg([RGB]), dicom(np.stack([GREY] * 3))])
def test_a_cut_off_file_is_refused(path, data, kept):
    content = save(data, path).read_bytes()
    path.write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(Unreadable):
        read_screen(path)


def test_other_modalities_are_refused(path):
    with pytest.raises(Unreadable, match="CT, not ultrasound"):
        read_screen(save(dicom(GREY, Modality="CT"), path))


@pytest.mark.parametrize(
    ("regions", "tags", "mm_per_px"),
    [
        ([region(cm=(0.0095, 0.0095))], {}, 0.095),
        ([region((0, 0, 240, 192), (1, 1), (0, 0), 0, 0), region()], {}, 0.1),
        ([region(units=(4, 3))], {}, None),
        ([region((40, 32, 480, 380))], {}, None),  # the image was resized
        ([], {}, None),
        ([], {"PixelSpacing": [0.2, 0.2]}, 0.2),
        ([], {"PixelSpacing": [1, 1]}, None),
    ],
)
def test_millimetres_come_from_the_tissue_region_or_not_at_all(path, regions, tags, mm_per_px):
    (scan,) = read_ultrasound(save(dicom(GREY, regions=regions, **tags), path)).scans
    assert scan.mm_per_px == mm_per_px


@pytest.mark.parametrize(
    ("extra", "mode"),
    [
        (region((80, 60, 120, 100), data_type=2), "colour Doppler"),
        (region((0, 160, 240, 190), spatial_format=3, data_type=3), "spectral Doppler"),
        (region((0, 160, 240, 190), spatial_format=4, data_type=10), None),  # an ECG trace
    ],
)
def test_the_mode_comes_from_the_regions(path, extra, mode):
    reading = read_ultrasound(save(dicom(GREY, regions=[region(), extra]), path))
    assert (reading.mode, reading.areas) == (mode, (AREA,))


def test_files_from_real_scanners(real_data):
    folder = real_data / "dicom_ultrasound"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        read = read_screen(folder / name)
        assert list(read.shape) == expected["shape"], name
        assert np.atleast_1d(read.frames[0].mean(axis=(0, 1))) == pytest.approx(
            expected["first_frame_mean"], abs=0.1
        ), name
        assert read_ultrasound(folder / name).scans, name
    assert read_ultrasound(folder / "YBR_FULL-RLE.dcm").scans[0].mm_per_px == pytest.approx(
        0.095368, abs=1e-6
    )
