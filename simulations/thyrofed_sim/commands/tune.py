"""`thyrofed tune`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def tune(
    site_file: Annotated[Path, typer.Argument(metavar="SITE.yaml")],
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A finished model's folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the tuned model and its report.")],
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as training.rounds=3.")
    ] = None,
) -> None:
    """Fine-tune a finished model on one site's patients, and compare the two. Nothing leaves this machine."""
    from thyrofed.study import complete_study, overridden
    from thyrofed_client.site import load_site
    from thyrofed_sim.simulation import simulate

    content = {
        "name": "tuned",
        "model": {"path": str(model.resolve()), "use": "continue"},
        "sites": [load_site(site_file).name],
    }
    simulate(complete_study(overridden(content, overrides or ()), model), [site_file], out)
