import csv
import json
import subprocess
import sys

import pytest

from tests.report.sample_results import sample
from thyrofed_server.report import publish


@pytest.fixture
def run(tmp_path):
    publish(
        sample(held_out=["oslo"], how={"lagos": {"prevalence": 0}}, notes=["[red]\x1b[2J:smile:"]), tmp_path
    )
    return tmp_path


def test_json_and_csv_hold_the_same_flat_records(run):
    records = json.loads((run / "results.json").read_text())["evaluations"]
    rows = list(csv.DictReader((run / "results.csv").read_text().splitlines()))
    assert len(rows) == len(records) == 3 * (3 + 2)
    for record, row in zip(records, rows, strict=True):
        for key in ("arm", "model", "held_out", "cohort", "site", "cases", "patients", "auc", "sensitivity"):
            assert row[key] == ("" if record[key] is None else str(record[key]))
        assert [row["auc_ci_low"], row["auc_ci_high"]] == list(map(str, record["auc_ci"] or ["", ""]))
        assert (record["auc"] is None) == (record["site"] == "lagos")


def test_report_rebuilds_the_same_files_from_results_json(thyrofed, run):
    before = {name: (run / name).read_bytes() for name in ("report.html", "results.csv", "results.json")}
    (run / "report.html").unlink()
    (run / "results.csv").unlink()
    done = thyrofed("report", run)
    assert {name: (run / name).read_bytes() for name in before} == before
    assert done.status == 0
    assert f"{json.loads(before['results.json'])['evaluations'][0]['auc']:.3f}" in done.out
    assert "Warning: [red] [2J:smile:" in done.out
    assert json.loads(thyrofed("report", run / "results.json", "--json").out) == json.loads(
        before["results.json"]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "holds no results.json"),
        ('{"format": 1, "evalu', "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "study"),
        ('{"format": 99, "version": "9.0"}', "thyrofed 9.0. Upgrade"),
    ],
)
def test_what_is_no_finished_run_is_refused(thyrofed, tmp_path, content, message):
    if content:
        (tmp_path / "results.json").write_text(content)
    done = thyrofed("report", tmp_path)
    assert (done.status, message in done.err) == (2, True)


def test_results_with_records_missing_are_refused(thyrofed, run):
    content = json.loads((run / "results.json").read_text())
    (run / "results.json").write_text(json.dumps(content | {"evaluations": content["evaluations"][1:]}))
    done = thyrofed("report", run)
    assert (done.status, "missing" in done.err) == (2, True)


def test_evaluating_and_reporting_load_no_heavy_library():
    code = "import sys, thyrofed_server.report; print({'torch', 'scipy', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
