import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from rich.filesize import decimal

from tests.readers.samples import screen, table_site, tissue, voc, write_picture
from thyrofed_client.cohort import cache, load_cohort
from thyrofed_client.cohort.survey import read_contents
from thyrofed_client.site import load_site


def digests(site):
    return [case.digest for case in load_cohort(site, "ultrasound").cases]


@pytest.fixture
def decoded(monkeypatch):
    names, read = [], cache._read_one
    monkeypatch.setattr(cache, "_read_one", lambda entry, how: names.append(entry.name) or read(entry, how))
    return names


def test_only_changed_files_are_decoded_again(tmp_path, decoded):
    site = table_site(tmp_path, 5)
    before = load_cohort(site, "ultrasound").cases
    decoded.clear()
    assert (digests(site), decoded) == ([case.digest for case in before], [])
    old = (tmp_path / "2.png").stat()
    write_picture(tmp_path / "2.png", screen(99), compress_level=0)
    os.utime(tmp_path / "2.png", ns=(old.st_atime_ns, old.st_mtime_ns))
    after = load_cohort(site, "ultrasound").cases
    assert decoded == ["2.png"]
    assert [a.digest != b.digest for a, b in zip(before, after, strict=True)] == [
        False,
        False,
        True,
        False,
        False,
    ]
    assert np.array_equal(after[2].scans[0].pixels, tissue(99))
    assert np.array_equal(before[2].scans[0].pixels, tissue(2))
    assert not after[2].scans[0].pixels.flags.writeable


def test_a_changed_annotation_or_label_changes_the_digest(tmp_path):
    site, seen = table_site(tmp_path, 1), set()
    for label, edge in ((0, 90), (1, 90), (1, 100)):
        (tmp_path / "cases.csv").write_text(f"patient,image,malignant,annotation\np,0.png,{label},a.xml\n")
        (tmp_path / "a.xml").write_text(voc((60, 60, edge, 90)))
        seen.update(digests(site))
    assert len(seen) == 3


@pytest.mark.parametrize("damaged", ["index.json", "pixels-*"])
def test_a_damaged_cache_is_made_again(tmp_path, damaged):
    site = table_site(tmp_path, 3)
    before = digests(site)
    os.truncate(next((site.cache / "ultrasound").glob(damaged)), 100)
    assert digests(site) == before
    assert np.array_equal(load_cohort(site, "ultrasound").cases[2].scans[0].pixels, tissue(2))


def test_stale_pixels_do_not_pile_up(tmp_path):
    for _ in range(6):
        site = table_site(tmp_path, 3)
        digests(site)
    assert sum(path.stat().st_size for path in site.cache.rglob("pixels-*")) < 2.2 * 3 * tissue().size


def test_a_withdrawn_patient_leaves_the_cache_and_nobody_is_decoded_again(tmp_path, decoded):
    site = table_site(tmp_path, 6)
    cases = load_cohort(site, "ultrasound").cases
    decoded.clear()
    rest = load_cohort(site.model_copy(update={"exclude": (cases[1].patient,)}), "ultrasound").cases
    (stored,) = (path.read_bytes() for path in site.cache.rglob("pixels-*"))
    assert [tissue(seed).tobytes() in stored for seed in range(3)] == [True, False, True]
    assert np.array_equal(rest[1].scans[0].pixels, tissue(2))
    assert not decoded


def test_a_copy_of_a_site_has_the_same_cases(tmp_path):
    site = table_site(tmp_path / "a", 8)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert digests(site) == digests(load_site(tmp_path / "b/site.yaml"))


def test_two_processes_load_one_site_at_once(tmp_path):
    site = table_site(tmp_path, 40)
    script = (
        "import pathlib, thyrofed_client.cohort as c, thyrofed_client.site as s;"
        "cases = c.load_cohort(s.load_site(pathlib.Path('site.yaml')), 'ultrasound').cases;"
        "print([int(case.scans[0].pixels.sum()) for case in cases])"
    )
    runs = [
        subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    assert {run.communicate()[0] for run in runs} == {f"{[int(tissue(seed).sum()) for seed in range(40)]}\n"}
    assert len(list(site.cache.rglob("pixels-*"))) == 1


def test_an_interrupted_check_goes_on_where_it_stopped(tmp_path, decoded, monkeypatch):
    site, append, written = table_site(tmp_path, 6), cache._append, []
    write_picture(
        tmp_path / "5.png", np.clip(screen(0).astype(int) + (screen(0) > 0), 0, 255).astype(np.uint8)
    )

    def stop_at_the_fifth(image, file):
        written.append(append(image, file))
        if len(written) == 5:
            raise KeyboardInterrupt
        return written[-1]

    monkeypatch.setattr(cache, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(cache, "_append", stop_at_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        digests(site)
    (pixels,) = site.cache.glob("*/pixels-*")
    decoded.clear()
    contents = read_contents(site, "ultrasound")
    assert sorted(decoded) == ["4.png", "5.png"]
    assert (contents.duplicates, len(written)) == ([[0, 5]], 7)
    assert all(np.array_equal(contents.images[number].arrays["0"], tissue(number)) for number in range(5))
    assert pixels.stat().st_size == sum(record["bytes"] for record in written) - written[4]["bytes"]


def test_a_first_check_says_how_large_the_cache_will_be(tmp_path, thyrofed, monkeypatch):
    site = table_site(tmp_path, 9)
    monkeypatch.setattr(cache, "SAMPLE", 2)
    (file,) = tmp_path.glob("*.yaml")
    said = thyrofed("site", "check", file).err
    assert f"about {decimal(next(site.cache.glob('*/pixels-*')).stat().st_size)}," in said
    page = (site.state / "check.html").stat()
    assert thyrofed("site", "check", file).err == ""
    assert (site.state / "check.html").stat().st_ino == page.st_ino
    write_picture(tmp_path / "2.png", screen(99))
    thyrofed("site", "check", file)
    assert (site.state / "check.html").stat().st_ino != page.st_ino
