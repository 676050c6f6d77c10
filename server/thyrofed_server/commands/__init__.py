"""`thyrofed server` and `thyrofed report`."""

import typer

from thyrofed_server.commands import backup, consortium, report, tensorboard

consortium.app.add_typer(backup.app)

app = typer.Typer()
app.add_typer(consortium.app, name="server", no_args_is_help=True, help="Coordinate a consortium.")
app.add_typer(report.app)
app.add_typer(tensorboard.app)
