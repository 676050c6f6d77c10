"""The researcher's commands."""

import typer

from thyrofed_sim.commands import demo, simulate, split

app = typer.Typer()
app.add_typer(demo.app)
app.add_typer(split.app)
app.add_typer(simulate.app)
