"""The privacy ledger: which patients are protected, and every noised release. It only ever grows."""

from collections.abc import Mapping

from thyrofed.protocol import Receipt
from thyrofed_client.accounting import Charge, epsilon_of
from thyrofed_client.database import Database


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def marks(self) -> dict[str, bool]:
        """True for a protected patient, false for an evaluation-only one."""
        return {patient: bool(mark) for patient, mark in self._database.run("SELECT * FROM marks")}

    def mark(self, wanted: Mapping[str, bool]) -> None:
        """A patient who has a mark keeps it."""
        with self._database.transaction():
            for row in wanted.items():
                self._database.run("INSERT OR IGNORE INTO marks VALUES (?, ?)", *row)

    def charge(self, run: str, query: str, charge: Charge) -> None:
        self._database.run("INSERT INTO charges VALUES (?, ?, ?, ?, ?)", run, query, *charge)

    def charges(self, *, of: str | None = None, besides: str | None = None) -> list[Charge]:
        """All of them, or those of one run, or those of all other runs."""
        rows = self._database.run("SELECT run, noise_multiplier, sample_rate, steps FROM charges")
        return [Charge(*charge) for run, *charge in rows if of in (None, run) and run != besides]

    def times_charged(self, run: str, query: str) -> int:
        [(count,)] = self._database.run(
            "SELECT count(*) FROM charges WHERE run = ? AND query = ?", run, query
        )
        return int(count)

    def receipt(self) -> Receipt:
        [(runs, charges)] = self._database.run("SELECT (SELECT count(*) FROM runs), count(*) FROM charges")
        return Receipt(runs=runs, charges=charges)

    def epsilon(self, delta: float) -> float:
        return epsilon_of(self.charges(), delta)

    def inherit(self, marks: Mapping[str, bool], charges: list[Charge]) -> None:
        """Start a simulation's scratch ledger from where the real one stands."""
        self.mark(marks)
        with self._database.transaction():
            if not self.charges():
                for charge in charges:
                    self.charge("", "", charge)
