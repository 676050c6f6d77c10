"""`server run` and `server resume`."""

import shlex
from functools import partial
from pathlib import Path

import httpx

from thyrofed.allocator import keep_freed_memory
from thyrofed.design import taking_part
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.service import terminate_as_interrupt
from thyrofed.study import Study
from thyrofed_server.app import Job, Member, server_app
from thyrofed_server.consortium.control import local_client
from thyrofed_server.consortium.folder import Consortium
from thyrofed_server.consortium.grid import RunEndedError, open_grid


def _sites(consortium: Consortium, study: Study) -> tuple[str, ...]:
    for name, site in consortium.members.read().items():
        if name in (*study.sites, *study.held_out) and site.state != "joined":
            cause = "is revoked" if site.state == "revoked" else "has not joined yet"
            raise InputError(f"The study names {name}, which {cause}.")
    if not (joined := consortium.members.joined()):
        raise InputError("No site has joined yet. `thyrofed server status` shows who is invited.")
    return taking_part(study, joined)


def _ahead(client: httpx.Client, run_id: int, ready: bool) -> list[str]:
    try:
        return list(client.post("/turn", json={"run_id": run_id, "ready": ready}).json().get("ahead", ()))
    except httpx.TransportError:
        return []  # the Grid's next call says why


def run_study(consortium: Consortium, study: Study, out: Path) -> None:
    joined, sites = consortium.members.joined(), _sites(consortium, study)
    keep_freed_memory()
    try:
        with (
            terminate_as_interrupt(),
            open_grid(consortium, study.name, out, sites) as grid,
            local_client(consortium) as client,
        ):
            members = {name: Member(node_id, joined[name].identity) for name, node_id in grid.nodes.items()}
            queue = partial(_ahead, client, grid.run.run_id)
            job = Job(study, out, members, receipts=consortium.folder / "receipts.json", queue=queue)
            server_app(job)(grid, grid.context)
    except (KeyboardInterrupt, RunEndedError) as cause:
        why = str(cause) or "Interrupted."
        if not consortium.members.joined().keys() >= set(sites):
            raise ThyrofedError(f"{why} Run the study again without it, in a new folder.") from None
        resume = shlex.join(["thyrofed", "server", "resume", str(consortium.folder), str(out)])
        raise ThyrofedError(f"{why} The study's finished steps are kept. To go on: {resume}") from None
