"""Carrying out runs one after another. `ray_engine.py` does the same on a cluster."""

import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.lasting import Shelf
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_sim.simulation import Simulator


@dataclass(frozen=True)
class Task:
    study: Study
    out: Path
    title: str
    inputs: Mapping[str, str]  # the digest of each site's data, which all runs of a plan must agree on
    shared_stages: Path | None = None


# Gives each task as it ends, with its failure if it had one.
Engine = Callable[[Sequence[Task]], Iterator[tuple[Task, ThyrofedError | None]]]


class Worker:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._shelf = simulator, Shelf()

    def run(self, task: Task) -> ThyrofedError | None:
        print(task.title, file=sys.stderr, flush=True)
        try:
            modality = system_for(task.study).modality
            for name, inputs in task.inputs.items():
                if self._simulator.inputs(name, modality) != inputs:
                    raise InputError(f"The data of {name} are not those that the study began with.")
            # A run ends by printing its test figures, which nobody should see before a setting is chosen.
            with self._shelf.lent(), redirect_stdout(io.StringIO()):
                self._simulator.run(task.study, task.out, task.shared_stages)
        except ThyrofedError as error:
            return type(error)(*error.args)  # without the traceback, which holds the run's weights
        return None

    def run_all(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, ThyrofedError | None]]:
        return ((task, self.run(task)) for task in tasks)
