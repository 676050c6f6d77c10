import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.readers.samples import screen, table_site, tissue, voc, write_picture
from thyrofed_client.cohort import cache, load_cohort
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
