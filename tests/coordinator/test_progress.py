from functools import partial

import pytest

from tests.lab import Lab, kind_of, toy_study, write_site
from thyrofed.errors import InputError
from thyrofed_server.app import Job
from thyrofed_server.progress import Progress, read_live

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name, seconds in [
        ("progress.PUBLISH_S", 0),
        ("waiting.FIRST_NOTICE_S", 0),
        ("exchange.RETRY_S", 0.01),
        ("waiting.QUEUE_POLL_S", 0.01),
    ]:
        monkeypatch.setattr(f"thyrofed_server.{name}", seconds)
    return Lab([write_site(tmp_path / "sites", name, 60) for name in "ab"])


def test_time_left_follows_the_pace_and_not_the_waiting(tmp_path, monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    progress = Progress(tmp_path, "s", "ab")
    progress.update("rounds", 2, 100)
    now[0] = 1120
    progress.idled(1000)
    progress.update("rounds", 4, 100, "loss 1")
    assert capsys.readouterr().err == "rounds: 4 of 100, loss 1, about 1 h 36 min left\n"
    assert read_live(tmp_path) is None  # only a run that holds its folder writes there


def test_a_run_publishes_its_rounds_and_how_it_ended(lab, tmp_path):
    results = lab.conduct(toy_study(compare=["local"]), tmp_path / "run")
    live = read_live(tmp_path / "run")
    assert (live.finished, live.approved, list(live.rounds)) == (True, ("a", "b"), results.rounds)
    with pytest.raises(InputError) as refusal:
        lab.conduct(toy_study(held_out="b"), tmp_path / "other")
    live = read_live(tmp_path / "other")
    assert (live.finished, live.problem) == (False, str(refusal.value))


def test_a_queued_run_asks_nothing_and_one_that_misses_a_site_gives_way(lab, tmp_path, monkeypatch, capsys):
    out, seen = tmp_path / "run", []

    def queue(ready):
        live = read_live(out)
        seen.append((ready, live.behind, live.waiting, sum(kind_of(sent) == "Ask" for _, sent in lab.sent)))
        lab.offline = {"b"} if len(seen) == 3 else set()
        return ["other"] if len(seen) < 3 else []

    monkeypatch.setattr("tests.lab.Job", partial(Job, queue=queue))
    lab.conduct(toy_study(), out)
    assert seen[1:4] == [(True, ("other",), {}, 0)] * 2 + [(False, (), {"b": "offline"}, 1)]
    assert all(ready for ready, *_ in seen[4:])
    assert capsys.readouterr().err.count("Queued behind other.") == 1


def test_resuming_a_finished_run_delivers_to_a_site_that_was_away(lab, tmp_path, capsys):
    def leave(name, request):
        if name == "b" and kind_of(request) == "Close":
            lab.offline.add("b")

    lab.before, received = leave, lab.gates["b"].site.state / "results"
    lab.conduct(toy_study(), tmp_path / "run")
    assert ("b is away" in capsys.readouterr().err, received.exists()) == (True, False)
    before = read_live(tmp_path / "run")
    lab.offline.clear()
    lab.conduct(toy_study(), tmp_path / "run")
    assert list(received.glob("*/model/weights.safetensors"))
    assert read_live(tmp_path / "run") == before
