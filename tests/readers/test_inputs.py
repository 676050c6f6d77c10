import numpy as np

from tests.readers.samples import screen, table_site, voc, write_picture
from thyrofed.readers.inputs import ultrasound_inputs
from thyrofed_client.cohort import load_cohort


def test_prediction_sees_what_training_saw(tmp_path):
    site = table_site(tmp_path, 1)
    (tmp_path / "n.xml").write_text(voc((60, 50, 90, 80)))
    (tmp_path / "cases.csv").write_text("patient;image;annotation;mm_per_px\np;0.png;n.xml;0,07\n")
    ((name, (scan,)),) = ultrasound_inputs([str(tmp_path / "cases.csv")])
    (trained,) = load_cohort(site, "ultrasound").cases[0].scans
    assert (name, scan.mm_per_px, scan.nodules[0].box) == ("0.png", 0.07, (20, 18, 50, 48))
    assert (scan.mm_per_px, scan.nodules) == (trained.mm_per_px, trained.nodules)
    assert np.array_equal(scan.pixels, trained.pixels)


def test_every_input_has_one_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_picture(tmp_path / "in/a.png", screen())
    (tmp_path / "in/a.xml").write_text(voc((60, 50, 90, 80)))
    (tmp_path / "in/b.png").write_text("no image")
    (tmp_path / "empty").mkdir()
    (tmp_path / "t.csv").write_text("image,mm_per_px\nin\\a.png,\n,0.1\nin/a.png,big\n")
    results = ultrasound_inputs(["./in/a.png", "in", "empty", "gone.dcm", "gone.csv", "t.csv"])
    assert [
        (name, scans[:12] if isinstance(scans, str) else len(scans[0].nodules)) for name, scans in results
    ] == [
        ("./in/a.png", 1),
        ("in/a.png", 1),
        ("in/b.png", "This is not "),
        ("empty", "The folder h"),
        ("gone.dcm", "No such file"),
        ("gone.csv", "No such file"),
        ("in\\a.png", 0),
        ("t.csv, row 3", "The row name"),
        ("in/a.png", "mm_per_px is"),
    ]
