"""`thyrofed report`."""

from pathlib import Path
from typing import Annotated

import typer

from thyrofed.errors import InputError

app = typer.Typer()


@app.command()
def report(
    run: Annotated[Path, typer.Argument(help="The folder of a finished run.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Show a run's results, and rebuild its report.html and results.csv from results.json."""
    from thyrofed_server.report import print_results, write_report
    from thyrofed_server.results import load_results

    results, folder = load_results(run), run.parent if run.is_file() else run
    try:
        write_report(results, folder)
    except KeyError:
        raise InputError(f"{run}: records are missing from results.json. Was it edited?") from None
    if as_json:
        print(results.model_dump_json(indent=1))
    else:
        print_results(results)
        print(f"Report: {folder / 'report.html'}")
