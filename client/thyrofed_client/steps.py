"""The answers that a site has given in one run, so that asking again gives the same one and costs nothing."""

import json
import shutil
from collections.abc import Mapping, Sequence
from typing import Literal

import safetensors.numpy

from thyrofed.query import Arrays
from thyrofed.refusals import Reason, Refused
from thyrofed.tensors import pieces_of, write_pieces
from thyrofed_client.accounting import Charge
from thyrofed_client.database import Database
from thyrofed_client.ledger import Ledger

# `state` is the system's, `strategy` the strategy's, and `personal` that of a strategy such as FedBN.
Kind = Literal["answer", "state", "strategy", "personal"]


class Steps:
    """The coordinator asks for a new step only once it has committed the last. So one answer is kept, and
    the state of two rounds: the new one, and the one that it follows, in case the new one is not counted.
    Layers that are the site's own are kept from every round, since any may turn out the best."""

    def __init__(self, database: Database, run: str) -> None:
        self._database, self._run = database, run
        self._folder = database.folder / "runs" / run

    def is_stored(self, step: str) -> bool:
        return bool(self._database.run("SELECT 1 FROM steps WHERE step = ?", step))

    def store(self, step: str, files: Mapping[Kind, Arrays], query: str, charge: Charge | None) -> None:
        """The files count only once the step's row exists, and that is written together with the charge."""
        for kind, arrays in files.items():
            if arrays:
                write_pieces(self._folder / f"{step}.{kind}", pieces_of(arrays), private=True)
        with self._database.transaction():
            self._database.run("INSERT INTO steps VALUES (?, ?, '[]')", step, self._run)
            if charge:
                Ledger(self._database).charge(self._run, query, charge)

    def answer(self, step: str) -> Arrays:
        path = self._folder / f"{step}.answer"
        if not path.exists():
            raise Refused(Reason.UNKNOWN_RUN)
        return safetensors.numpy.load_file(path)

    def state(self, step: str | None, kind: Kind = "state") -> Arrays:
        path = self._folder / f"{step}.{kind}"
        return safetensors.numpy.load_file(path) if path.exists() else {}

    def forget(self, kind: Kind, *, but: Sequence[str | None]) -> None:
        for path in self._folder.glob(f"*.{kind}"):
            if path.stem not in but:
                path.unlink()

    def survivors(self, step: str) -> tuple[str, ...]:
        rows = self._database.run("SELECT survivors FROM steps WHERE step = ?", step)
        return tuple(json.loads(rows[0][0])) if rows else ()

    def bind(self, step: str, survivors: tuple[str, ...]) -> None:
        """Two totals of one step over different sites would give away the sites that differ."""
        if self.survivors(step) not in ((), survivors):
            raise Refused(Reason.MASKING)
        self._database.run(
            "INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", step, self._run, json.dumps(survivors)
        )

    def end(self) -> None:
        if self._folder.exists():
            shutil.rmtree(self._folder)
