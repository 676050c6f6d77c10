"""results.json, and the table in the docs that is made from it."""

import json
import os
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

from thyrofed.files import write_atomically

RESULTS = Path(__file__).parents[1] / "results.json"
PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
# For each row, in the table's order: the goal of the entries whose peer or unit holds the given words.
GOALS = {
    "study": {"seconds": 3},
    "round-small": {"FLARE": 2, "Flower": 10},
    "round-large": {"FLARE, float32": 2, "Flower": 10},
    "wire": {"MB": 1.9},
    "memory": {"resident": 2},
    "loop": {"images": 0.9},
    "private-step": {"seconds": 2},
    "slide": {"seconds": 2},
    "ct-read": {"raw": 1, "JPEG": 2},
}


def entry(name, ours, peer, peer_name, unit, *, more_is_better=False):
    ratio = ours / peer if more_is_better else peer / ours
    ours, peer, ratio = (float(f"{value:.4g}") for value in (ours, peer, ratio))
    return {"name": name, "ours": ours, "peer": peer, "peer_name": peer_name, "unit": unit, "ratio": ratio}


def line_of(entry):
    about = f"{entry['peer_name']} {entry['unit']}"
    goal = next((goal for words, goal in GOALS[entry["name"]].items() if words in about), None)
    verdict = "" if goal is None else f"{goal}: {'met' if entry['ratio'] >= goal else '**missed**'}"
    figures = f"{entry['ours']:g} | {entry['peer']:g} | {entry['ratio']:.2f}"
    return f"| `{entry['name']}` | {entry['unit']} | {entry['peer_name']} | {figures} | {verdict} |"


def table_of(entries):
    lines = ["| Row | Unit | Peer | Ours | Theirs | Ratio | Goal |", "|---|---|---|---|---|---|---|"]
    for name in GOALS:
        own = [line_of(each) for each in entries if each["name"] == name]
        lines += own or [f"| `{name}` | not measured | | | | | |"]
    return "\n".join(lines)


def add(entry):
    _write([*_read(), entry])


def forget(names):
    """So that a row which then fails shows as not measured, and not with an older figure."""
    _write([each for each in _read() if each["name"] not in names])


def _read():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else []


def _write(entries):
    entries.sort(key=lambda each: list(GOALS).index(each["name"]))
    write_atomically(RESULTS, json.dumps(entries, indent=2) + "\n")
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{len(os.sched_getaffinity(0))} cores of {found[1] if found else os.uname().machine}"
    made = f"{table_of(entries)}\n\nLast run on {date.today()}, on {machine}, with torch {version('torch')}."
    before, _, after = re.split("<!-- /?table -->", PAGE.read_text())
    write_atomically(PAGE, f"{before}<!-- table -->\n{made}\n<!-- /table -->{after}")
