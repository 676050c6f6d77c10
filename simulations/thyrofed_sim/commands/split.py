"""`thyrofed split`."""

import typer

app = typer.Typer()
