"""`thyrofed simulate`."""

import typer

app = typer.Typer()
