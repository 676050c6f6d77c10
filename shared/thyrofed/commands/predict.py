"""`thyrofed predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from thyrofed.errors import InputError
from thyrofed.files import write_atomically

app = typer.Typer()


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="MODEL", help="A run's `model` folder.")],
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders or a case table.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where the predictions go.")],
) -> None:
    """Score new cases with a trained model, offline. One that fails has its cause in `error`."""
    from rich.console import Console
    from rich.progress import track

    from thyrofed.library import prediction_columns
    from thyrofed.model import load_model
    from thyrofed.spreadsheet import write_csv
    from thyrofed.systems import system_for

    if out.is_dir() or out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: give the name of a .csv file.")
    if out.exists() and any(Path(given).exists() and out.samefile(given) for given in inputs):
        raise InputError(f"--out {out} is one of the inputs, and would be overwritten. Choose another name.")
    model, study = load_model(folder)
    scored = system_for(study).predict(model, inputs)
    console = Console(stderr=True)
    rows = [
        _with_pictures_saved(row, out.with_suffix(".pictures") / str(number))
        for number, row in enumerate(
            track(scored, "Scoring", console=console, transient=True, disable=not console.is_terminal), 1
        )
    ]
    write_csv(out, rows, prediction_columns(rows))
    failed = [row for row in rows if row.get("error")]
    first = f"{failed[0]['input']}: {failed[0]['error']}" if failed else "The inputs hold no cases."
    # A row with an error and further columns is a finding, such as a scan that does not show the thyroid.
    if all(value is None for row in rows for key, value in row.items() if key not in ("input", "error")):
        raise InputError(f"Nothing could be scored. {first}")
    print(f"Scored {len(rows) - len(failed)} of {len(rows)} cases into {out}.")
    if failed:
        print(
            f"{len(failed)} got no score; the `error` column says why. The first is {first}", file=sys.stderr
        )


def _with_pictures_saved(row: dict[str, Any], stem: Path) -> dict[str, Any]:
    """A cell of bytes is a patient's PNG or GeoJSON: it becomes a private file, and the cell its path."""
    names = {key: "lesions.geojson" if key == "geojson" else f"{key}.png" for key in row}
    paths = {key: stem.with_name(f"{stem.name}-{names[key]}") for key in row if isinstance(row[key], bytes)}
    for key, path in paths.items():
        write_atomically(path, row[key], private=True)
    return row | paths
