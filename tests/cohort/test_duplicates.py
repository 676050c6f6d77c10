import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse.csgraph import connected_components

from tests.readers.samples import append, screen, table_site
from thyrofed_client.cohort import duplicates
from thyrofed_client.cohort.survey import read_contents


def test_a_frame_is_known_after_compression_resizing_and_calipers(tmp_path):
    site = table_site(tmp_path, 30)
    assert read_contents(site, "ultrasound").duplicates == []
    marked = screen(2)
    marked[80, 95:106] = marked[75:86, 100] = 255
    Image.fromarray(screen(0)).save(tmp_path / "a.jpg", quality=85)
    Image.fromarray(screen(1)).resize((480, 384)).save(tmp_path / "b.png")
    Image.fromarray(marked).save(tmp_path / "c.png")
    append(tmp_path / "cases.csv", "a,a.jpg,0\nb,b.png,0\nc,c.png,0\n")
    for _ in range(2):
        assert read_contents(site, "ultrasound").duplicates == [[0, 30], [1, 31], [2, 32]]


def test_a_shared_outline_is_no_duplicate():
    y, x = np.mgrid[:400, :400]
    fan = (abs(x - 200) < 0.6 * y) & (np.hypot(x - 200, y) < 390)
    scans = (np.random.default_rng(seed).integers(60, 120, fan.shape, "u1") * fan for seed in range(5))
    prints = {str(number): duplicates.fingerprint(scan) for number, scan in enumerate(scans)}
    assert duplicates.alike(prints, prints) == []


@given(st.lists(st.integers(0, 5), max_size=12), st.sets(st.integers(0, 11)))
def test_blockwise_search_finds_every_pair_with_a_new_frame(seeds, new):
    prints = {
        f"{n:02}": np.random.default_rng(seed).integers(-99, 99, 256, "i1") for n, seed in enumerate(seeds)
    }
    new = {f"{n:02}" for n in new} & prints.keys()
    pairs = [
        (a, b)
        for a, b in itertools.combinations(prints, 2)
        if {a, b} & new and (prints[a] == prints[b]).all()
    ]
    block, duplicates._BLOCK = duplicates._BLOCK, 4
    try:
        assert sorted(duplicates.alike(prints, new)) == pairs
    finally:
        duplicates._BLOCK = block


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=16))
def test_groups_match_scipy(links):
    graph = np.zeros((15, 15))
    for link in links:
        graph[link] = 1
    count, labels = connected_components(graph, directed=False)
    groups = duplicates.connected(links + [(item,) for item in range(15)])
    assert sorted(map(sorted, groups)) == sorted(np.flatnonzero(labels == n).tolist() for n in range(count))
