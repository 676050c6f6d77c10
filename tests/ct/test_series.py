"""Faults that people meet in reading CT, each on files that the test writes."""

import copy
import json
import shutil
import tarfile
import tracemalloc

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from tests.ct.samples import body, write
from thyrofed.readers import Unreadable
from thyrofed.readers.ct import read_volume, series
from thyrofed.readers.ct.neck import neck_of

HU = body()
CORONAL = [1, 0, 0, 0, 0, -1]


def at(heights_mm, x=-100, y=-100):
    return lambda data, number: setattr(data, "ImagePositionPatient", [x, y, heights_mm[number]])


@pytest.mark.parametrize("instance", [1, None])
def test_slices_are_ordered_by_position_not_by_name_or_number(tmp_path, instance):
    order = [3, 0, 5, 1, 4, 2]

    def change(data, number):
        data.InstanceNumber, data.ImagePositionPatient = instance, [0, 0, 5 * order[number] - 12]

    volume = read_volume(write(tmp_path, HU[order], change))
    assert np.array_equal(volume.hu, HU)
    assert volume.facts["files"] == ["IM1", "IM3", "IM5", "IM0", "IM4", "IM2"]


@pytest.mark.parametrize(
    ("slices", "tags"),
    [
        (4, {}),
        (2, {"ConvolutionKernel": "B10f"}),
        (8, {"ImageType": ["DERIVED", "SECONDARY", "MIP"]}),
        (8, {"ContrastBolusAgent": None}),
        (8, {"ConvolutionKernel": ["Br59f", "3"]}),
        (8, {"ConvolutionKernel": "LUNG"}),
        (20, {"ImageOrientationPatient": CORONAL}),
    ],
)
def test_one_of_several_series_is_chosen_by_the_rule_and_recorded(tmp_path, slices, tags):
    write(tmp_path, body(slices, 1), prefix="A", SeriesInstanceUID="1.1", SeriesNumber=1, **tags)
    volume = read_volume(write(tmp_path, HU))
    assert np.array_equal(volume.hu, HU)
    assert volume.facts["series"]["number"] == "2"
    assert [other["number"] for other in volume.facts["passed_over"]] == ["1"]


def test_a_short_series_with_contrast_does_not_beat_the_whole_scan_and_can_be_asked_for(tmp_path):
    write(tmp_path, HU[:2], prefix="A", SeriesInstanceUID="1.1", SeriesNumber=1)
    write(tmp_path, HU, ContrastBolusAgent=None)
    assert "series 2" in read_volume(tmp_path).notes[0][0]
    assert [len(read_volume(tmp_path, wanted).hu) for wanted in (None, "1", "1.1")] == [6, 2, 2]
    with pytest.raises(Unreadable, match="no series 7"):
        read_volume(tmp_path, "7")


def test_a_localiser_or_another_size_inside_the_series_is_left_out(tmp_path):
    write(tmp_path, body(1, 5), prefix="A", ImageOrientationPatient=CORONAL)
    write(tmp_path, body(1, 6)[:, :16], prefix="B")
    write(tmp_path, body(1, 7), prefix="C", ImagePositionPatient=None, PixelSpacing=None)  # a screen of doses
    assert np.array_equal(read_volume(write(tmp_path / "x", HU).parent).hu, HU)
    with pytest.raises(Unreadable, match="No axial series"):
        read_volume(tmp_path / "A0")


def test_repeated_instances_are_dropped(tmp_path):
    shutil.copytree(write(tmp_path / "a", HU), tmp_path / "b")
    write(tmp_path / "c", HU, prefix="anonymised")
    volume = read_volume(tmp_path)
    assert np.array_equal(volume.hu, HU)
    assert volume.facts["repeated_slices"] == 12


def test_acquisitions_split_a_series_only_where_positions_repeat(tmp_path):
    write(tmp_path, HU, lambda data, number: setattr(data, "AcquisitionNumber", 1 + number // 2))
    assert np.array_equal(read_volume(tmp_path).hu, HU)
    write(tmp_path, body(5, 1), prefix="A", AcquisitionNumber=9)
    assert np.array_equal(read_volume(tmp_path).hu, HU)


def test_two_phases_that_nothing_tells_apart_are_refused(tmp_path):
    write(tmp_path, body(6, 1), prefix="A")
    with pytest.raises(Unreadable, match="IM0: It lies where A0 lies"):
        read_volume(write(tmp_path, HU))


def test_uneven_gaps_keep_their_true_positions(tmp_path):
    heights_mm = [0, 3, 6, 12, 18, 21]
    volume = read_volume(write(tmp_path, HU, at(heights_mm), SliceThickness=9))
    assert volume.z_mm.tolist() == heights_mm
    assert "from 3 to 6 mm" in volume.notes[0][0]


@pytest.mark.parametrize("size_mm", [0, 0.0007, 700])
def test_an_impossible_scale_is_refused(tmp_path, size_mm):
    with pytest.raises(Unreadable, match=r"spacing is impossible|as no CT's do"):
        read_volume(write(tmp_path, HU, PixelSpacing=[size_mm] * 2))


def test_tilt_comes_from_the_positions(tmp_path):
    """With a tilt of 3 in 4 and steps of 20/3 mm, each slice starts one row further up."""
    cosines = [1, 0, 0, 0, 0.8, -0.6]
    upright = np.full((6, 40, 40), -1000, np.int16)
    upright[:, 6:26, 8:32] = 40
    sheared = np.array([np.roll(plane, number, axis=0) for number, plane in enumerate(upright)])
    heights_mm = (np.arange(6) * 20 / 3).round(6).tolist()
    write(tmp_path, sheared, at(heights_mm), ImageOrientationPatient=cosines, GantryDetectorTilt=0)
    volume = read_volume(tmp_path)
    assert volume.tilt_degrees == pytest.approx(36.87, abs=0.01)
    assert np.diff(volume.z_mm) == pytest.approx([16 / 3] * 5)
    assert np.ptp(neck_of(volume).pixels, axis=0).max() <= 1


def test_each_slice_has_its_own_rescale(tmp_path):
    def change(data, number):
        data.RescaleSlope, data.RescaleIntercept = 0.5 if number % 2 else 1, -1024 + number
        data.PixelData = ((HU[number] + 1024 - number) / data.RescaleSlope).astype("<u2").tobytes()

    assert np.array_equal(read_volume(write(tmp_path / "a", HU, change)).hu, HU)
    with pytest.raises(Unreadable, match="no RescaleIntercept"):
        read_volume(write(tmp_path / "b", HU, RescaleIntercept=None))


@pytest.mark.parametrize(("kind", "value"), [("SS", -2000), ("US", 63536)])
def test_padding_becomes_air(tmp_path, kind, value):
    def change(data, number):
        stored = HU[number] + 1024
        stored[:2] = -2000
        data.PixelData = stored.tobytes()
        data.add_new("PixelPaddingValue", kind, value)

    volume = read_volume(write(tmp_path, HU, change, PixelRepresentation=1, BitsStored=16, HighBit=15))
    assert np.array_equal(volume.hu, HU)
    assert volume.facts["padding_pixels"] == 6 * 2 * 40


@pytest.mark.parametrize(
    ("cosines", "stored", "corner"),
    [
        ([-1, 0, 0, 0, 1, 0], HU[:, :, ::-1], (56, -100)),  # feet first
        ([-1, 0, 0, 0, -1, 0], HU[:, ::-1, ::-1], (56, 24)),  # prone
        ([1, 0, 0, 0, -1, 0], HU[:, ::-1], (-100, 24)),  # both
        ([0, 1, 0, -1, 0, 0], HU.transpose(0, 2, 1)[:, ::-1], (56, -100)),  # on one side
    ],
)
def test_every_position_of_the_patient_gives_one_orientation(tmp_path, cosines, stored, corner):
    volume = read_volume(
        write(tmp_path, stored, at(range(0, 30, 5), *corner), ImageOrientationPatient=cosines)
    )
    assert np.array_equal(volume.hu, HU)
    assert volume.origins_mm[0].tolist() == [-100, -100, 0]


def item(**tags):
    data = Dataset()
    data.update(tags)
    return data


def test_enhanced_frames_take_their_own_values_then_the_shared_ones(tmp_path):
    data = pydicom.dcmread(write(tmp_path / "a", HU) / "IM0")
    data.SOPClassUID, data.NumberOfFrames, data.RescaleIntercept = uid.EnhancedCTImageStorage, 6, 0
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=data.ImageOrientationPatient)],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
    )
    own = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, -5 * n])]) for n in range(6)]
    own[0].PixelValueTransformationSequence = [item(RescaleSlope=1, RescaleIntercept=-1000)]
    stored = HU[::-1] + 1024
    stored[0] -= 24
    data.SharedFunctionalGroupsSequence, data.PerFrameFunctionalGroupsSequence = [shared], own
    data.PixelData = stored.tobytes()
    del data.ImageOrientationPatient, data.ImagePositionPatient
    data.save_as(tmp_path / "enhanced")
    assert np.array_equal(read_volume(tmp_path / "enhanced").hu, HU)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_compressed_pixels(tmp_path, syntax):
    for path in write(tmp_path, HU).iterdir():
        data = pydicom.dcmread(path)
        data.compress(syntax)
        data.save_as(path)
    assert np.array_equal(read_volume(tmp_path).hu, HU)


def test_a_missing_codec_is_named(tmp_path, monkeypatch):
    data = pydicom.dcmread(write(tmp_path, HU) / "IM3")
    data.PixelData = encapsulate([b"\0" * 20])
    data["PixelData"].is_undefined_length = True
    data.file_meta.TransferSyntaxUID = uid.JPEG2000MC
    data.save_as(tmp_path / "IM3")
    with pytest.raises(Unreadable, match=r"IM3: .* JPEG 2000 Part 2 .* there is no codec"):
        read_volume(tmp_path)
    monkeypatch.setattr(series, "decoding_plugin", lambda data, syntax: "absent")
    with pytest.raises(Unreadable, match="the codec absent is not installed"):
        read_volume(tmp_path)


@pytest.mark.parametrize("kept", [0, 60, 140, 400, 900, -2600, -100])
def test_a_cut_off_file_is_named_and_never_skipped(tmp_path, kept):
    path = write(tmp_path, HU) / "IM3"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(Unreadable, match="IM3: "):
        read_volume(tmp_path)


def test_a_disc_with_a_dicomdir_and_a_viewer(tmp_path):
    disc = FileSet()
    for path in write(tmp_path / "a", HU, StudyDate="20200101", StudyTime="1200", StudyID="1").iterdir():
        disc.add(copy.deepcopy(pydicom.dcmread(path)))
    disc.write(tmp_path / "disc")
    (tmp_path / "disc" / "VIEWER").write_bytes(b"MZ" * 200)
    for given in ("disc", "disc/DICOMDIR"):
        assert np.array_equal(read_volume(tmp_path / given).hu, HU)


def test_two_patients_are_not_one_scan(tmp_path):
    write(tmp_path, HU, patient="P2", prefix="A")
    with pytest.raises(Unreadable, match="2 patients"):
        read_volume(write(tmp_path, HU))


def test_reading_takes_little_more_memory_than_the_volume(tmp_path):
    hu = np.tile(body(100), (1, 8, 6))
    write(tmp_path, hu, PixelSpacing=[1, 1])
    tracemalloc.start()
    neck_of(read_volume(tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hu.nbytes < peak < 2 * hu.nbytes


@pytest.mark.parametrize("name", ["ge_head_tilt", "philips_chest_a", "siemens_chest_8mm"])
def test_real_series(real_data, tmp_path, thyrofed, name):
    expected = json.loads((real_data / "ct/expected.json").read_text())[name]
    with tarfile.open(real_data / "ct" / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    facts = json.loads(thyrofed("inspect", tmp_path / name, "--json").out)
    for key in ("shape", "slice_gaps_mm", "hu_min", "hu_max", "hu_sum"):
        assert facts[key] == expected[key]
    assert facts["pixel_mm"] == pytest.approx([expected["pixel_mm"]] * 2, abs=2e-6)
    assert (facts["files"][0], facts["files"][-1]) == (expected["lowest_file"], expected["highest_file"])
    assert facts["tilt_degrees"] == (18.5 if name == "ge_head_tilt" else 0)


@pytest.mark.parametrize(
    ("name", "ends"), [("eCT_Supplemental.dcm", (-1024, 172)), ("CT-JPEGLosslessSV1.dcm", (-1000, 2037))]
)
def test_real_files(real_data, name, ends):
    hu = read_volume(real_data / "ct" / name).hu
    assert (hu.min(), hu.max()) == ends
