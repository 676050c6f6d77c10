"""A study through a real SuperLink and three site processes, by the commands that users type."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import pytest
from safetensors.numpy import load_file

from tests.consortium.lab import THYROFED, Processes, free_port, listening
from thyrofed_sim.phantoms.ultrasound import write_demo

SITES = ("harbor", "hillside", "riverside")
MARK = "ZQXMARK"
STUDY = """\
name: small
system: classifier
options: {network: test_resnet, pretrained: false, input: nodule, size: 32}
training: {rounds: 2}
held_out: riverside
"""
FOUR_ROUNDS = ("--set", "training.rounds=4")


def plant_marks(data):
    """In patients' ids, in paths, in DICOM tags, and in the name of a file that cannot be read."""
    rows = list(csv.DictReader((data / "cases.csv").read_text("utf-8-sig").splitlines()))
    for number, row in enumerate(rows):
        image = pydicom.dcmread(data / row["image"])
        row.update(patient=f"{MARK}{row['patient']}", image=f"images/{MARK}{number}.dcm")
        image.PatientID = row["patient"]
        image.PatientName = image.InstitutionName = image.AccessionNumber = image.StudyDescription = MARK
        image.save_as(data / row["image"])
    (data / rows[0]["image"]).write_text(MARK)
    with (data / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@dataclass
class Finished:
    real: Path
    simulated: Path
    seen_by_coordinator: list
    site_ports: list
    last_output: str


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """On the way, `server run` is killed and resumed."""
    from thyrofed.cli import main

    def thyrofed(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert stop.value.code == 0

    root = tmp_path_factory.mktemp("study")
    hospitals, coordinator = root / MARK, root / "coordinator"
    hub, study, run = coordinator / "hub", root / "study.yaml", coordinator / "run"
    write_demo(hospitals, share=0.3)
    study.write_text(STUDY)
    site_files = [hospitals / "sites" / f"{name}.yaml" for name in SITES]
    thyrofed("server", "init", hub, "--host", "127.0.0.1", "--port", free_port())
    with Processes(coordinator) as there, Processes(hospitals) as here:
        server = there.spawn("server", *THYROFED, "server", "start", hub).says("Listening")
        sites = []
        for name, site_file in zip(SITES, site_files, strict=True):
            plant_marks(hospitals / "data" / name)
            thyrofed("server", "invite", hub, name, "--out", root / name)
            thyrofed("site", "join", site_file, root / name)
            if name != SITES[-1]:
                thyrofed("site", "approve", site_file, study, "--yes", *FOUR_ROUNDS)
            sites.append(here.spawn(name, *THYROFED, "site", "start", site_file))

        first = there.spawn("run", *THYROFED, "server", "run", hub, study, "--out", run, *FOUR_ROUNDS)
        first.says("has yet to approve")
        assert not list(run.rglob("*.step"))
        thyrofed("site", "approve", site_files[-1], "--yes")
        first.says("2 of 4").kill()
        first.wait()
        seen = [contents(coordinator)]
        resumed = there.spawn("resume", *THYROFED, "server", "resume", hub, run)
        assert resumed.ends() == 0, resumed.output
        ports = [listening(site) for site in sites]
        thyrofed("server", "stop", hub)
        assert server.ends() == 0
        simulate = ("simulate", study, *site_files, "--out", root / "simulated", *FOUR_ROUNDS)
        simulation = there.spawn("simulate", *THYROFED, *simulate)  # with as many threads as each site had
        assert simulation.ends() == 0, simulation.output
    return Finished(run, root / "simulated", [*seen, contents(coordinator)], ports, resumed.output)


def test_the_weights_agree_with_the_simulation(finished):
    (real,), (simulated,) = (
        list(run.glob("model/*.safetensors")) for run in (finished.real, finished.simulated)
    )
    real, simulated = load_file(real), load_file(simulated)
    assert sum(array.size for array in real.values()) > 10_000
    np.testing.assert_equal(real, simulated)


def test_the_results_agree_with_the_simulation(finished):
    real, simulated = (
        json.loads((run / "results.json").read_text()) for run in (finished.real, finished.simulated)
    )
    assert (real["simulated"], simulated["simulated"]) == (False, True)
    assert any(row["cohort"] == "external" and row["auc"] is not None for row in real["evaluations"])
    assert real["evaluations"] == simulated["evaluations"]
    assert "Resuming" in finished.last_output
    assert (finished.real / "report.html").is_file()


def test_no_mark_reaches_the_coordinator(finished):
    midway, at_end = finished.seen_by_coordinator
    assert {".step", ".log"} <= {path.suffix for path in midway}
    for path, content in [*midway.items(), *at_end.items()]:
        assert MARK.lower().encode() not in content.lower() + str(path).lower().encode(), path


def test_sites_listen_on_no_port(finished):
    assert finished.site_ports == [set()] * 3


@pytest.mark.parametrize(
    ("sites", "status", "cause"),
    [
        ("[olso]", 2, "Did you mean 'oslo'"),
        ("[oslo, lima]", 2, "lima, which has not joined yet"),
        ("[oslo]", 1, "The server is not running"),
    ],
)
def test_a_study_that_cannot_begin(lab, thyrofed, monkeypatch, sites, status, cause):
    from tests.consortium.test_members import request

    monkeypatch.setattr("thyrofed_server.consortium.grid._START_GRACE_S", 0)
    lab.consortium.members.enrol(request(lab.invite("oslo")))
    lab.invite("lima")
    study, out = lab.folder / "study.yaml", lab.folder / "run"
    study.write_text(f"sites: {sites}\n")
    refused = thyrofed("server", "run", lab.consortium.folder, study, "--out", out)
    assert (refused.status, cause in refused.err, out.exists()) == (status, True, False), refused.err
