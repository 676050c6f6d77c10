"""A whole federation in one process, with the coordinator's and the sites' real Flower apps."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from thyrofed.cases import Cohort, Modality
from thyrofed.design import taking_part
from thyrofed.errors import InputError
from thyrofed.evaluation.columns import check_columns
from thyrofed.federation import Stage
from thyrofed.protocol import make_id
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.systems.base import System
from thyrofed_client.cohort import load_cohort
from thyrofed_client.gate import Gate
from thyrofed_client.node import client_app
from thyrofed_client.site import Site, load_site
from thyrofed_server.app import Job, Member, server_app
from thyrofed_server.journal import Journal
from thyrofed_server.results import Results, load_results
from thyrofed_sim.grid import InProcessGrid
from thyrofed_sim.rehearsal import SimulatedSites, pin


def simulate(study: Study, site_files: Sequence[Path], out: Path) -> Results:
    """Run the study, or resume it if `out` holds a part of it, and write the report."""
    Simulator(load_sites(site_files)).run(study, out)
    return load_results(out)


class Simulator:
    """Runs studies on one set of sites, and loads each cohort once."""

    def __init__(self, sites: Mapping[str, Site]) -> None:
        self.sites = sites
        self._cohorts: dict[tuple[str, Modality], Cohort] = {}

    def placed(self, study: Study) -> Study:
        """The study with its sites named, as its run records it."""
        return system_for(study.model_copy(update={"sites": taking_part(study, self.sites)})).study

    def run(self, study: Study, out: Path, shared_stages: Path | None = None) -> None:
        system = system_for(self.placed(study))
        journal = Journal(out, system.study)
        with journal.opened():
            run, resuming = journal.manifest.run, bool(journal.manifest.opened)
            cohorts = self.cohorts(system)
            check_subgroups(system.study, cohorts)
            for name in cohorts:
                pin(self.sites[name], self.inputs(name, system.modality), run, resuming=resuming)
            simulated = SimulatedSites(self.sites, cohorts, system, run)
            conduct(system.study, simulated, journal, out, shared_stages)

    def cohorts(self, system: System) -> dict[str, Cohort]:
        return {name: self.fitting_cohort(name, system) for name in system.study.sites}

    def fitting_cohort(self, name: str, system: System) -> Cohort:
        """A gate gives only a code for data that do not fit. Here the user owns them, and gets the cause."""
        cohort = self._cohort(name, system.modality)
        try:
            for case in cohort.cases:
                system.usable(case)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        return cohort

    def inputs(self, name: str, modality: Modality) -> str:
        """A digest of the site's cases, splits and policy."""
        cohort, policy = self._cohort(name, modality), self.sites[name].policy.model_dump()
        return make_id([case.digest for case in cohort.cases], sorted(cohort.patients.items()), policy)

    def _cohort(self, name: str, modality: Modality) -> Cohort:
        if modality not in self.sites[name].modalities:
            raise InputError(f"The site {name} has no `{modality}` section, which the study needs.")
        if (name, modality) not in self._cohorts:
            self._cohorts[name, modality] = load_cohort(self.sites[name], modality)
        return self._cohorts[name, modality]


def check_subgroups(study: Study, cohorts: Mapping[str, Cohort]) -> None:
    check_columns(study, (case for cohort in cohorts.values() for case in cohort.cases))


def conduct(
    study: Study,
    simulated: SimulatedSites,
    journal: Journal,
    out: Path,
    shared_stages: Path | None,
    adapt_stage: Callable[[Stage], Stage] = lambda stage: stage,
) -> None:
    grid = InProcessGrid()

    def start(gate: Gate) -> Member:
        return Member(grid.add(client_app(gate)), gate.identity)

    with simulated.running():
        job = Job(
            study,
            out,
            members={name: start(simulated.gate(name)) for name in study.sites},
            simulated=True,
            pool=lambda pooled_run, names: start(simulated.pooled_gate(pooled_run, names)),
            journal=journal,
            shared_stages=shared_stages,
            adapt_stage=adapt_stage,
        )
        server_app(job)(grid, grid.context)


def load_sites(files: Sequence[Path]) -> dict[str, Site]:
    sites: dict[str, Site] = {}
    for path in files:
        site = load_site(path)
        for other in sites.values():
            if site.name == other.name or site.state == other.state:
                raise InputError(
                    f"{path}: another of the sites has its name or its state folder ({other.name})."
                )
        sites[site.name] = site
    return sites
