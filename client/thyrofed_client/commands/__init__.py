"""`thyrofed site`."""

import typer

from thyrofed_client.commands import data, link, oversight

site = typer.Typer(no_args_is_help=True, help="Run a hospital's site.")
site.add_typer(data.app)
site.add_typer(link.app)
site.add_typer(oversight.app)

app = typer.Typer()
app.add_typer(site, name="site")
