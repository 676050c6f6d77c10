"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

SiteFile = Annotated[Path, typer.Argument(metavar="SITE.yaml")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the facts as JSON.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study, as in training.rounds=3."),
]
