"""The site's commands for oversight: `approve`, `status` and `audit`."""

import typer

app = typer.Typer()
