"""The root command. Each package adds its sub-commands through the `thyrofed.commands` entry point.

Command modules import torch, numpy and Flower inside their functions, so that `--help` stays quick.
"""

import sys
from importlib.metadata import entry_points
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from thyrofed import __version__
from thyrofed.errors import ThyrofedError
from thyrofed.failures import in_words, is_out_of_memory


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # which typer would end in silence
            raise ThyrofedError(in_words(interrupt)) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"thyrofed {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Federated learning for thyroid imaging. Research software, not a medical device."""


def root_app() -> typer.Typer:
    # Typer's own tracebacks print local variables, which may hold patients' data.
    app = typer.Typer(
        cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    app.callback()(_root)
    for entry in entry_points(group="thyrofed.commands"):
        app.add_typer(entry.load())
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        root_app()(arguments, prog_name="thyrofed")
    except Exception as error:
        if not (isinstance(error, ThyrofedError | OSError) or is_out_of_memory(error)):
            raise
        print(f"Error: {in_words(error)}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, ThyrofedError) else 1)
