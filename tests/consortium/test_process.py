"""The site's process and the server's, through the faults of daily life."""

import signal

import pytest

from tests.consortium.lab import THYROFED, listening, message, payload, until
from thyrofed_server.consortium.grid import RunEndedError


def ask(grid, name, data):
    (reply,) = grid.send_and_receive([message(data, grid.nodes[name])])
    return payload(reply)


def test_a_site_that_is_killed_at_work_is_given_the_work_again(hub):
    hub.join("phoenix")
    first = hub.start_site("phoenix").says("Connected")
    assert listening(first) == set()
    with hub.grid("phoenix") as grid:
        sent = grid.push_messages([message(b"\xff\x01", grid.nodes["phoenix"])])
        first.says("working").kill()
        second = hub.start_site("phoenix")
        assert [payload(reply) for reply in until(lambda: grid.pull_messages(sent))] == [b"\xff\x01"]
    second.terminate()
    assert (second.ends(), "Stopped." in second.output, "phoenix" in hub.online()) == (0, True, False)


def test_revocation_ends_the_site_and_its_study_and_no_other(hub, thyrofed):
    hub.join("rogue"), hub.join("loyal")
    rogue, loyal = hub.start_site("rogue"), hub.start_site("loyal")
    rogue.says("Connected"), loyal.says("Connected")
    with hub.grid("rogue", "loyal") as both, hub.grid("loyal") as one:
        assert thyrofed("server", "revoke", hub.consortium.folder, "rogue").status == 0
        with pytest.raises(RunEndedError, match="rogue was revoked"):
            both.get_node_ids()
        assert ask(one, "loyal", b"still here") == b"still here"
    assert (rogue.ends(), "revoked this site" in rogue.output) == (1, True)
    (old_key,) = (hub.folder / "rogue").glob("node-*.key")
    with hub.fleet("rogue"):  # invited again, it has a new key
        assert ("rogue" in hub.online(), old_key.exists()) == (True, False)
    loyal.kill()


def test_one_study_can_be_stopped(hub, thyrofed):
    with hub.grid() as grid:
        (run,) = until(lambda: len(hub.runs()) == 1 and hub.runs())
        assert thyrofed("server", "stop", hub.consortium.folder, run["out"]).status == 0
        with pytest.raises(RunEndedError, match="server stop"):
            grid.get_node_ids()
    assert thyrofed("server", "stop", hub.consortium.folder, run["out"]).status == 2


def test_a_site_outlasts_a_server_that_is_killed_stopped_and_interrupted(lab, thyrofed):
    folder = lab.consortium.folder
    lab.start_server()
    lab.join("steady")
    site = lab.start_site("steady").says("Connected")
    second = lab.spawn("second", *THYROFED, "server", "start", folder)
    assert (second.ends(), "already running" in second.output) == (2, True)

    with lab.grid("steady") as grid:
        lab.server.kill()
        lab.server.wait()
        with pytest.raises(RunEndedError, match="has gone"):
            grid.get_node_ids()
    site.says("Not connected")

    lab.start_server()
    site.says("Connected", times=2)
    with lab.grid("steady") as grid:
        assert ask(grid, "steady", b"again") == b"again"
        assert thyrofed("server", "stop", folder).status == 0
        with pytest.raises(RunEndedError, match="server was stopped"):
            grid.get_node_ids()
    assert (lab.server.ends(), "Traceback" in lab.server.output) == (0, False), lab.server.output

    for process in (lab.start_server(), site):
        process.send_signal(signal.SIGINT)
        assert (process.ends(), process.output.splitlines()[-1].endswith("Stopped.")) == (0, True), (
            process.output
        )
