"""`thyrofed tensorboard`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def tensorboard(run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]) -> None:
    """Write a run's training curves to RUN/tensorboard, and follow the run if it is going on."""
    from thyrofed_server.curves import write_curves

    folder = run / "tensorboard"
    rounds = write_curves(run, folder)
    view = shlex.join(["tensorboard", "--logdir", str(folder)])
    print(f"Wrote {rounds} rounds. To see them: {view}" if rounds else "This run has no training rounds.")
