"""The coordinator's commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson, Overrides
from thyrofed.errors import InputError

app = typer.Typer()
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The consortium's folder.")]
SiteName = Annotated[str, typer.Argument(metavar="NAME", help="The site's name, as in its site file.")]


@app.command()
def init(
    folder: Folder,
    host: Annotated[str, typer.Option(help="The name or IP address at which sites reach this machine.")],
    port: Annotated[int, typer.Option(help="The one port that sites dial.")] = 8443,
) -> None:
    """Make a consortium, with its own certificate authority."""
    from thyrofed_server.consortium.folder import create_consortium

    coordinator = create_consortium(folder, host, port).coordinator
    print(f"Made a consortium at {coordinator.address}, with the fingerprint {coordinator.fingerprint}.")
    print(f"Back up {folder} and keep it private. Next: thyrofed server invite {folder} NAME --out FILE")


@app.command()
def invite(
    folder: Folder,
    name: SiteName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the invitation.")],
    days: Annotated[float, typer.Option(help="How long the invitation lasts.")] = 7,
) -> None:
    """Write an invitation that lets one site join, once."""
    import secrets
    from datetime import UTC, datetime, timedelta

    from thyrofed.design import taking_part
    from thyrofed.invitation import Invitation, minute, read_invitation
    from thyrofed.settings import checked
    from thyrofed.study import Study
    from thyrofed_server.consortium.folder import open_consortium

    consortium = open_consortium(folder)
    if not 0 < days <= 365:
        raise InputError("--days must be over 0 and at most 365.")
    content = {
        "site": name,
        "expires": datetime.now(UTC) + timedelta(days=days),
        "token": secrets.token_hex(32),
        "coordinator": consortium.coordinator,
    }
    invitation = checked(Invitation, content, "server invite")
    taking_part(Study(name="any"), [name])  # refuses the names that no study could use
    try:
        replaceable = not out.exists() or read_invitation(out).site == name
    except InputError:
        replaceable = False
    if not replaceable:
        raise InputError(f"{out} exists, and is not an earlier invitation for {name}. Choose another --out.")
    consortium.members.invite(invitation, out)
    print(f"Wrote {out}. It lets {name} join once, until {minute(invitation.expires)}.")
    print("Send it as you would a password.")


@app.command()
def revoke(folder: Folder, name: SiteName) -> None:
    """Shut a site out, or withdraw its invitation. A running server obeys at once."""
    from thyrofed_server.consortium.folder import open_consortium

    open_consortium(folder).members.revoke(name)
    print(f"{name} is revoked.")


@app.command()
def start(
    folder: Folder,
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Listen on this address alone, instead of on every interface."),
    ] = None,
    dashboard_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="Its port on 127.0.0.1. 0 takes a free one.")
    ] = 0,
) -> None:
    """Serve the sites and the dashboard, until Ctrl-C or `server stop`."""
    from thyrofed_server.consortium.folder import open_consortium

    consortium = open_consortium(folder)
    from thyrofed_server.consortium.server import serve

    serve(consortium, listen, dashboard_port)


@app.command()
def dashboard(folder: Folder) -> None:
    """Print the link to the running server's dashboard. Whoever has it can launch and stop studies."""
    from thyrofed_server.consortium.control import dashboard_link
    from thyrofed_server.consortium.folder import open_consortium

    print(dashboard_link(open_consortium(folder)))


@app.command()
def run(
    folder: Folder,
    study: Annotated[Path, typer.Argument(metavar="STUDY.yaml")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the model and the report.")],
    overrides: Overrides = None,
) -> None:
    """Run a study with the consortium's sites. The same command again resumes it."""
    from thyrofed.study import load_study
    from thyrofed_server.consortium.folder import open_consortium
    from thyrofed_server.consortium.run import run_study

    run_study(open_consortium(folder), load_study(study, overrides or ()), out)


@app.command()
def resume(folder: Folder, out: Annotated[Path, typer.Argument(metavar="RUN")]) -> None:
    """Go on with a study from its last finished step."""
    if not (out / "study.yaml").is_file():
        raise InputError(f"{out} is not a run's folder: it has no study.yaml.")
    run(folder, out / "study.yaml", out)


@app.command()
def stop(
    folder: Folder,
    out: Annotated[Path | None, typer.Argument(metavar="[RUN]", help="Stop only this run.")] = None,
) -> None:
    """Stop the server and its studies, or one study. `server resume` goes on with a stopped study."""
    from thyrofed.service import is_running
    from thyrofed_server.consortium.control import command, stop_server
    from thyrofed_server.consortium.folder import open_consortium

    consortium = open_consortium(folder)
    if not is_running(consortium.lock):
        print("The server is not running.")
    elif out is None:
        stop_server(consortium)
        print("The server has stopped.")
    else:
        command(consortium, "/stop-run", out=str(out.resolve()))
        print(f"The study in {out} has stopped.")


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show the members, who is online, and the running studies."""
    from rich.console import Console
    from rich.table import Table

    from thyrofed_server.consortium import status as facts
    from thyrofed_server.consortium.folder import open_consortium
    from thyrofed_server.progress import duration, with_reasons

    found = facts.status(open_consortium(folder))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f"The server at {found['address']} is {'running' if found['running'] else 'not running'}.")
    print(f"Its fingerprint is {found['fingerprint']}.")
    table = Table("Site", "State", "Date", "Version", "Fingerprint", box=None, pad_edge=False)
    for site in found["members"]:
        state = ("online" if site["online"] else "offline") if site["state"] == "joined" else site["state"]
        table.add_row(site["name"], state, site["since"][:10], site["version"], site["fingerprint"])
    Console(width=160).print(table if found["members"] else "Nobody has been invited yet.")
    for study in found["runs"]:
        print(f"{study['study']} is {study['state']}, with {', '.join(study['sites'])}, in {study['out']}")
        left = f", about {duration(study['left_s'])} left in this stage" if study["left_s"] else ""
        if study["activity"]:
            print(f"  {study['activity']}{left}.")
        if study["behind"]:
            print(f"  Queued behind {', '.join(study['behind'])}.")
        elif study["waiting"]:
            print(f"  Waiting {duration(study['waited_s'])} for {with_reasons(study['waiting'])}.")
