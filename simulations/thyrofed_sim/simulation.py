"""A whole federation in one process, with the coordinator's and the sites' real Flower apps."""

from collections.abc import Sequence
from pathlib import Path

from thyrofed.design import taking_part
from thyrofed.errors import InputError
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_client.gate import Gate
from thyrofed_client.node import client_app
from thyrofed_client.site import Site, load_site
from thyrofed_server.app import Job, Member, server_app
from thyrofed_server.journal import Journal
from thyrofed_server.results import Results, load_results
from thyrofed_sim.grid import InProcessGrid
from thyrofed_sim.rehearsal import SimulatedSites


def simulate(study: Study, site_files: Sequence[Path], out: Path) -> Results:
    """Run the study, or resume it if `out` holds a part of it, and write the report."""
    sites = _load_sites(site_files)
    system = system_for(study.model_copy(update={"sites": taking_part(study, sites)}))
    study, grid, journal = system.study, InProcessGrid(), Journal(out, system.study)

    def start(gate: Gate) -> Member:
        return Member(grid.add(client_app(gate)), gate.identity)

    with journal.opened():
        run, resuming = journal.manifest.run, bool(journal.manifest.opened)
        simulated = SimulatedSites([sites[name] for name in study.sites], system, run, resuming=resuming)
        with simulated.running():
            job = Job(
                study,
                out,
                members={name: start(simulated.gate(name)) for name in study.sites},
                simulated=True,
                pool=lambda pooled_run, names: start(simulated.pooled_gate(pooled_run, names)),
                journal=journal,
            )
            server_app(job)(grid, grid.context)
    return load_results(out)


def _load_sites(files: Sequence[Path]) -> dict[str, Site]:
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
