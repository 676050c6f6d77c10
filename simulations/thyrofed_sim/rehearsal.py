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
from thyrofed.protocol import make_id
from thyrofed.systems.base import System
from thyrofed_client import database
from thyrofed_client.accounting import Charge
from thyrofed_client.cohort import load_cohort
from thyrofed_client.gate import Gate, Rehearsal
from thyrofed_client.ledger import Ledger
from thyrofed_client.patients import readable
from thyrofed_client.site import Policy, Site


class SimulatedSites:
    """Scratch state holds patients' ids, so it lies in each site's own state folder, never in the run's."""

    def __init__(self, sites: Sequence[Site], system: System, run: str, *, resuming: bool) -> None:
        self._sites = {site.name: site for site in sites}
        self._system, self._run = system, run
        self._cohorts = {site.name: _fitting_cohort(site, system) for site in sites}
        self._training_cases: dict[str, list[Case]] = {}
        self._gates: list[Gate] = []
        for name in self._sites:
            self._pin(name, resuming)

    def gate(self, name: str) -> Gate:
        site, marks, charges = self._sites[name], {}, []
        if (site.state / database.FILE).exists():
            with closing(database.Database(site.state)) as real:
                marks, charges = Ledger(real).marks(), Ledger(real).charges()
        scratch = site.model_copy(update={"state": self._scratch(name) / "state"})
        return self._gate(scratch, self._cohorts[name], marks, charges)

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
            self._sites[names[0]].model_copy(update=changes), Cohort(cases, patients), marks, []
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
            raise type(error)(f"{error} See {path}.") if handler.stream else error from None
        finally:
            log.removeHandler(handler)
            log.propagate = True
            handler.close()
            for gate in self._gates:
                gate.database.close()
        for name in self._sites:
            shutil.rmtree(self._scratch(name) / "state")

    def _gate(self, site: Site, cohort: Cohort, marks: Mapping[str, bool], charges: list[Charge]) -> Gate:
        gate = Gate(site, Rehearsal(cohort, self._training_cases))
        self._gates.append(gate)
        Ledger(gate.database).inherit(marks, charges)
        if not self._system.study.privacy:
            protected = dict.fromkeys(cohort.patients, False) | dict(marks)
            groups = readable(cohort, self._system, protected, noised_training=False)
            self._training_cases[site.name] = groups["train"]
        return gate

    def _scratch(self, name: str) -> Path:
        return self._sites[name].state / "simulations" / self._run

    def _pin(self, name: str, resuming: bool) -> None:
        cohort, path = self._cohorts[name], self._scratch(name) / "inputs"
        policy: Mapping[str, object] = self._sites[name].policy.model_dump()
        inputs = make_id([case.digest for case in cohort.cases], sorted(cohort.patients.items()), policy)
        if not resuming:
            write_atomically(path, inputs)
        elif not path.exists() or path.read_text() != inputs:
            raise InputError(
                f"The data, policy or state folder of {name} is not what this run began with. "
                "Give --out a new folder."
            )


def _fitting_cohort(site: Site, system: System) -> Cohort:
    """A gate gives only a code for data that do not fit. Here the user owns the data, and gets the cause."""
    if system.modality not in site.modalities:
        raise InputError(f"The site {site.name} has no `{system.modality}` section, which the study needs.")
    cohort = load_cohort(site, system.modality)
    try:
        for case in cohort.cases:
            system.usable(case)
    except InputError as error:
        raise InputError(f"{site.name}: {error}") from None
    return cohort
