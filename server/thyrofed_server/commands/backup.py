"""`server backup` and `server restore`."""

from pathlib import Path
from typing import Annotated

import typer

from thyrofed_server.commands.consortium import Folder

app = typer.Typer()
Backup = Annotated[Path, typer.Argument(metavar="FILE.zip")]


@app.command()
def backup(folder: Folder, out: Backup) -> None:
    """Write the consortium's folder to one file. The server can keep running."""
    from thyrofed_server.consortium.backup import back_up
    from thyrofed_server.consortium.folder import open_consortium

    back_up(open_consortium(folder), out)
    print(f"Wrote {out}. It holds the authority's private key: keep it on encrypted storage.")


@app.command()
def restore(folder: Folder, file: Backup) -> None:
    """Put back the files that the folder lacks. It overwrites nothing."""
    from thyrofed.invitation import minute
    from thyrofed_server.consortium import backup as backups
    from thyrofed_server.consortium.folder import open_consortium

    made, files = backups.restore(folder, file)
    print(f"Restored {len(files)} files from the backup of {minute(made)}.")
    if "members.json" in files:
        sites = open_consortium(folder).members.read()
        print(f"Members as of then: {', '.join(f'{name} ({site.state})' for name, site in sites.items())}.")
        print("Before you start the server, repeat any revocation that you have made since.")
