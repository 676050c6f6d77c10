"""A toy system whose quality follows an option and the seed, and packages as pip would leave them."""

import json
import os
import tomllib
from pathlib import Path

import numpy as np
from pydantic import Field

from tests.toy_system import Toy
from thyrofed.blobs import Blob
from thyrofed.errors import ThyrofedError
from thyrofed.model import Model
from thyrofed.settings import Strict, checked

ROOT = Path(__file__).parents[2]
BEST_ANGLE = 0.59  # the direction in which the classes of tests/lab.py differ
EVOLUTION = (
    "sweep: {options.angle: {min: -3, max: 3}}\nsearch: {name: evolution, population: 2, generations: 2}\n"
)


class Options(Strict):
    angle: float = Field(default=BEST_ANGLE, ge=-4, le=4)
    rounds: int = Field(default=1, ge=1)
    diverges: bool = False
    dies_once: str = ""  # a file: the process that finds it missing makes it, and ends


class Angled(Toy):
    def __init__(self, study):
        self.options = checked(Options, study.options, "options")
        self.study = study.model_copy(update={"options": self.options.model_dump()})
        self.rates = [0.01] * self.options.rounds

    def run(self, fed):
        if self.options.diverges:
            raise ThyrofedError("Training diverged.")
        angle = self.options.angle + np.random.default_rng(self.study.seed).normal(0, 0.1)
        start = np.array([np.cos(angle), -np.sin(angle), 0], np.float32)
        outcome = self.train_on(fed, Model(tensors={"w": Blob(start)}))
        if self.options.dies_once and not Path(self.options.dies_once).exists():
            Path(self.options.dies_once).touch()
            os._exit(1)
        return outcome


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def install(folder, name, entry_points):
    record = folder / f"{name}-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    groups = (
        "\n".join([f"[{group}]", *(f"{key} = {value}" for key, value in entries.items())])
        for group, entries in entry_points.items()
    )
    (record / "entry_points.txt").write_text("\n".join(groups))


def install_example(folder):
    """Returns the folders to put on the path."""
    source = ROOT / "examples" / "plugin"
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    install(folder, "thyrofed_example", project["entry-points"])
    return [folder, source]
