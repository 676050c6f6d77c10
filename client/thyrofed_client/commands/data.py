"""The site's commands for its own data: `init` and `check`."""

import typer

app = typer.Typer()
