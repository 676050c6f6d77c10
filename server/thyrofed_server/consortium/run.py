"""`server run` and `server resume`."""

import shlex
from pathlib import Path

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.service import terminate_as_interrupt
from thyrofed.settings import suggest
from thyrofed.study import Study
from thyrofed_server.app import Job, Member, server_app
from thyrofed_server.consortium.folder import Consortium
from thyrofed_server.consortium.grid import RunEndedError, open_grid


def _sites(consortium: Consortium, study: Study) -> list[str]:
    known, joined = consortium.members.read(), consortium.members.joined()
    if not joined:
        raise InputError("No site has joined yet. `thyrofed server status` shows who is invited.")
    for name in study.sites:
        if name not in known:
            raise InputError(
                f"The study names '{name}', which is not a member. {suggest(name, list(joined))}"
            )
        if name not in joined:
            cause = "is revoked" if known[name].state == "revoked" else "has not joined yet"
            raise InputError(f"The study names {name}, which {cause}.")
    return sorted(study.sites or joined)


def run_study(consortium: Consortium, study: Study, out: Path) -> None:
    sites = _sites(consortium, study)
    joined = consortium.members.joined()
    resume = shlex.join(["thyrofed", "server", "resume", str(consortium.folder), str(out)])
    try:
        with terminate_as_interrupt(), open_grid(consortium, study.name, out, sites) as grid:
            members = {name: Member(grid.nodes[name], joined[name].identity) for name in sites}
            server_app(Job(study, out, members))(grid, grid.context)
    except (KeyboardInterrupt, RunEndedError) as cause:
        why = str(cause) or "The study was interrupted."
        raise ThyrofedError(f"{why} Its finished steps are kept. To go on: {resume}") from None
