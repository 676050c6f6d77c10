"""The researcher's commands."""

import typer

from thyrofed_sim.commands import demo, simulate, split, tune

app = typer.Typer()
app.add_typer(demo.app)
app.add_typer(split.app)
app.add_typer(simulate.app)
app.add_typer(tune.app)
