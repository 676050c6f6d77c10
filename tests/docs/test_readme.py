"""The README's walk through a user's own data, typed into a shell as it stands."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.docs.test_docs import FENCE, ROOT


def test_from_an_export_to_predictions(real_data, tmp_path):
    source, export = real_data / "ultrasound/tn5000", tmp_path / "export"
    rows = list(csv.DictReader((source / "cases.csv").read_text().splitlines()))[::10]
    for number, row in enumerate(rows):
        row["patient"] = f"p{number}"
        for folder in [export] + [tmp_path / "new-scans"] * (number < 3):
            folder.mkdir(exist_ok=True)
            for key in ("image", "annotation"):
                shutil.copy(source / row[key], folder)
        row |= {key: Path(row[key]).name for key in ("image", "annotation")}
    with (export / "cases.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    (block,) = (b for _, b in FENCE.findall((ROOT / "README.md").read_text("utf-8")) if "site init" in b)
    script = block.replace("source .venv/bin/activate", "").replace("/path/to/export", "export")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    scores = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [0 < float(row["probability"]) < 1 for row in scores] == [True] * 3
