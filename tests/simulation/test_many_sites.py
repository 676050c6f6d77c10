import tracemalloc

from tests.lab import write_site
from thyrofed.study import Study
from thyrofed.systems import SYSTEMS
from thyrofed_sim.simulation import simulate

MODEL_BYTES = 4 * 10**6


def test_more_sites_cost_no_more_copies_of_the_model(tmp_path, monkeypatch):
    monkeypatch.setitem(SYSTEMS, "idle", "tests.idle_system:Idle")
    study = Study(
        name="idle", system="idle", options={"shapes": [[MODEL_BYTES // 4]]}, training={"rounds": 2}
    )
    sites, peaks = [write_site(tmp_path, f"site{number}", patients=25) for number in range(12)], {}
    simulate(study, sites[:2], tmp_path / "imports")
    for count in (3, 12):
        tracemalloc.start()
        results = simulate(study, sites[:count], tmp_path / str(count))
        peaks[count] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert [len(each.sites) for each in results.rounds] == [count, count]
    assert peaks[3] > 2 * MODEL_BYTES
    assert peaks[12] - peaks[3] < MODEL_BYTES  # a 16-bit copy for each would be 4.5 times that
