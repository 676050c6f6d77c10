"""`thyrofed simulate`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def simulate(
    study: Annotated[Path, typer.Argument(metavar="STUDY.yaml")],
    sites: Annotated[list[Path], typer.Argument(metavar="SITE.yaml...")],
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study.")
    ] = None,
) -> None:
    """Run a study on several sites in this process. The same command again resumes it."""
    from thyrofed.study import load_study
    from thyrofed_sim import simulation

    simulation.simulate(load_study(study, overrides or ()), sites, out)
