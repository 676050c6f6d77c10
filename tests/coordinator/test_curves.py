import pytest
from filelock import FileLock

from tests.lab import Lab, toy_study, write_site
from thyrofed_server.progress import read_live

events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def test_tensorboard_reads_the_curves_of_a_run_that_was_followed(tmp_path, toy, thyrofed, monkeypatch):
    run = tmp_path / "run"
    results = Lab([write_site(tmp_path, name, 60) for name in "ab"]).conduct(toy_study(), run)
    whole, file = read_live(run), run / "journal" / "live.json"
    file.write_text(whole.model_copy(update={"rounds": whole.rounds[:1]}).model_dump_json())
    with FileLock(run / "journal" / "lock") as held:

        def finish(_):
            file.write_text(whole.model_dump_json())
            held.release()

        monkeypatch.setattr("thyrofed_server.curves.sleep", finish)
        assert "Wrote 3 rounds" in thyrofed("tensorboard", run).out
    file.unlink()  # as at a site, which has only the results
    assert thyrofed("tensorboard", run).status == 0
    read = events.EventAccumulator(str(run / "tensorboard")).Reload()
    for figure in ("loss", "validation"):
        points = read.Scalars(f"{figure}/toy/federated")
        assert [point.step for point in points] == [1, 2, 3]
        assert [point.value for point in points] == pytest.approx(
            [getattr(r, figure) for r in results.rounds]
        )
    assert thyrofed("tensorboard", tmp_path / "nowhere").status == 2
    assert not (tmp_path / "nowhere").exists()
