"""The site's commands that talk to the coordinator: `join` and `start`."""

import typer

app = typer.Typer()
