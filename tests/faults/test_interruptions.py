"""A full disk, Ctrl-C and a second start: each ends in one clear message, and the run then goes on."""

import os
import signal
from contextlib import closing, contextmanager, suppress

import pytest

from tests.consortium.lab import until
from tests.faults.namespaces import Unavailable, small_disks
from tests.faults.rig import HUB, Rig, weights_of
from tests.lab import write_site


@contextmanager
def full(disk):
    """To the last block, also of what is freed meanwhile by a file that is replaced."""
    with (disk / "filler").open("wb", buffering=0) as file:

        def fill():
            with suppress(OSError):
                while True:
                    file.write(bytes(2**16))

        fill()
        yield fill
    (disk / "filler").unlink()


def fails(command, *words, meanwhile=lambda: None):
    until(lambda: meanwhile() or command.poll() is not None)
    last = command.output.splitlines()[-1]
    assert (command.poll(), "Traceback" in command.output) == (1, False), command.output
    assert all(word in last for word in words), command.output


def test_a_full_disk_at_a_site_and_at_the_coordinator(tmp_path, context):
    there, here = tmp_path / "site disk", tmp_path / "coordinator disk"
    try:
        space = small_disks([there, here], megabytes=16)
    except Unavailable as why:
        pytest.skip(str(why))

    def trial(rig):
        rig.found([write_site(there, "a"), write_site(tmp_path, "b")])
        study, out = rig.study(20, masking=False), here / "run"
        run = rig.run(study, out).says(": 2 of 20")
        with full(there) as fill:
            fails(run, "The site a ran out of", meanwhile=fill)
            site = rig.sites["a"].says("The disk is full")
            fails(rig.thyrofed("a", "site", "backup", rig.files["a"], there / "a.zip"), "The disk is full")
        run = rig.run(study, out)
        until(lambda: run.round or run.poll())
        with full(here) as fill:
            fails(run, "The disk is full", str(out), "steps are kept", meanwhile=fill)
        rig.run(study, out).succeeds()
        assert "Traceback" not in site.output
        rig.thyrofed("a", "site", "audit", rig.files["a"], "--verify").succeeds()
        assert weights_of(out) == rig.simulated_weights(study)

    with closing(space), Rig(tmp_path, context, dict.fromkeys([HUB, "a", "b"], space)) as rig:
        space.call(trial, rig)


def test_ctrl_c_and_a_second_start(rig):
    rig.found(rig.tables("ab"))
    study, out = rig.study(10, masking=False), rig.folder / "run"
    run = rig.run(study, out).says("1 of 10")
    os.kill(rig.sites["a"].pid, signal.SIGINT)
    assert rig.sites["a"].says("Stopped.").ends() == 0
    assert rig.run(study, out).says("already running").ends() == 2
    assert rig.thyrofed("b", "site", "start", rig.files["b"]).says("already running").ends() == 2
    os.kill(run.pid, signal.SIGINT)
    fails(run, "Interrupted", "thyrofed server resume")
    rig.start_site("a")
    rig.thyrofed(HUB, "server", "resume", rig.hub, out).succeeds()
    assert weights_of(out) == rig.simulated_weights(study)


def test_ctrl_c_in_a_simulation(rig):
    rig.files = {file.stem: file for file in rig.tables("ab")}
    study, out = rig.study(40), rig.folder / "run"
    command = (HUB, "simulate", study, *rig.files.values(), "--out", out)
    first = rig.thyrofed(*command).says(": 1 of 40")
    os.kill(first.pid, signal.SIGINT)
    fails(first, "Interrupted", f"steps are kept in {out}")
    assert "Resuming" in rig.thyrofed(*command).succeeds().output
    assert weights_of(out) == rig.simulated_weights(study)
