"""Simulated sites: the real gate over a scratch ledger, so that no real budget is spent."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from thyrofed.cases import Case, Cohort
from thyrofed.design import POOLED
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.systems.base import System
from thyrofed_client import database
from thyrofed_client.accounting import Charge
from thyrofed_client.gate import Gate, Rehearsal
from thyrofed_client.ledger import Ledger
from thyrofed_client.patients import readable
from thyrofed_client.site import Policy, Site


class SimulatedSites:
    """Scratch state holds patients' ids, so it lies in each site's own state folder, never in the run's."""

    def __init__(
        self,
        sites: Mapping[str, Site],
        cohorts: Mapping[str, Cohort],
        system: System,
        run: str,
        *,
        throwaway: Path | None = None,
    ) -> None:
        """With `throwaway`, all that the sites write goes there."""
        self._sites = {name: sites[name] for name in cohorts}
        self._cohorts, self._system, self._run, self._throwaway = cohorts, system, run, throwaway
        self._training_cases: dict[str, list[Case]] = {}
        self._gates: list[Gate] = []

    def gate(self, name: str) -> Gate:
        site, marks, charges = self._sites[name], {}, []
        if (site.state / database.FILE).exists():
            with closing(database.Database(site.state)) as real:
                marks, charges = Ledger(real).marks(), Ledger(real).charges()
        scratch = site.model_copy(update={"state": self._scratch(name) / "state"})
        # A site notes at home whom it has trained on. A study that only validates reads those notes.
        home = None if self._throwaway and not self._system.study.only_validates else site.state
        return self._gate(scratch, self._cohorts[name], marks, charges, home)

    def pooled_gate(self, run: str, names: Sequence[str]) -> Gate:
        """One site with the patients of all, who stay protected if they are at home."""
        cases = [
            replace(c, patient=f"{name}/{c.patient}") for name in names for c in self._cohorts[name].cases
        ]
        patients = {
            f"{name}/{p}": split for name in names for p, split in self._cohorts[name].patients.items()
        }
        policy = Policy(min_patients=max(self._sites[name].policy.min_patients for name in names))
        changes = {"name": POOLED, "state": self._scratch(names[0]) / "state" / run, "policy": policy}
        marks = {
            f"{gate.site.name}/{patient}": protected
            for gate in self._gates
            if gate.site.name in names
            for patient, protected in Ledger(gate.database).marks().items()
        }
        return self._gate(
            self._sites[names[0]].model_copy(update=changes), Cohort(cases, patients), marks, [], None
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """The sites' log may name patients, so it goes to their state folder and not to the terminal."""
        path = self._scratch(next(iter(self._sites))) / "sites.log"
        handler = logging.FileHandler(path, encoding="utf-8", delay=True)
        handler.setLevel(logging.ERROR)
        log = logging.getLogger("thyrofed")
        log.addHandler(handler)
        log.propagate = False  # Opacus gives the root logger a handler
        try:
            yield
        except ThyrofedError as error:
            logged = handler.stream and not self._throwaway
            raise type(error)(f"{error} See {path}.") if logged else error from None
        finally:
            log.removeHandler(handler)
            log.propagate = True
            handler.close()
            for gate in self._gates:
                gate.database.close()
        for name in () if self._throwaway else self._sites:
            shutil.rmtree(self._scratch(name) / "state")

    def _gate(
        self, site: Site, cohort: Cohort, marks: Mapping[str, bool], charges: list[Charge], home: Path | None
    ) -> Gate:
        gate = Gate(site, Rehearsal(cohort, self._training_cases, home))
        self._gates.append(gate)
        Ledger(gate.database).inherit(marks, charges)
        if not self._system.study.privacy:
            protected = dict.fromkeys(cohort.patients, False) | dict(marks)
            groups = readable(cohort, self._system, protected, noised_training=False)
            self._training_cases[site.name] = groups["train"]
        return gate

    def _scratch(self, name: str) -> Path:
        return self._throwaway / name if self._throwaway else scratch_of(self._sites[name], self._run)


def scratch_of(site: Site, run: str) -> Path:
    return site.state / "simulations" / run


def pin(site: Site, inputs: str, run: str, *, resuming: bool) -> None:
    """Note the digest of the site's inputs for a run or a plan, or refuse inputs other than those noted."""
    path = scratch_of(site, run) / "inputs"
    if not resuming:
        write_atomically(path, inputs)
    elif not path.exists() or path.read_text() != inputs:
        raise InputError(
            f"The data, policy or state folder of {site.name} is not what this run began with. "
            "Give --out a new folder."
        )
