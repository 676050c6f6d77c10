"""`thyrofed tune`."""

from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import Overrides, SiteFile

app = typer.Typer()


@app.command()
def tune(
    site_file: SiteFile,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A finished model's folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the tuned model and its report.")],
    overrides: Overrides = None,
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
