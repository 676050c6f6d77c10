"""Commands that need neither a site nor a consortium."""

import typer

from thyrofed.commands import export, inspect, predict

app = typer.Typer()
app.add_typer(inspect.app)
app.add_typer(predict.app)
app.add_typer(export.app)
