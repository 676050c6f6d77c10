"""What the table asks of a peer, and the way back for what the peer measured."""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ["BENCHMARK_JOB"])
JOB = json.loads((FOLDER / "job.json").read_text())


def note(**facts):
    with (FOLDER / "notes.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")
