"""`thyrofed report`."""

from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson
from thyrofed.errors import InputError

app = typer.Typer()


@app.command()
def report(
    run: Annotated[Path, typer.Argument(help="The folder of a finished run or plan.")],
    as_json: AsJson = False,
) -> None:
    """Show a run's results, and rebuild its report.html and results.csv from results.json."""
    from thyrofed_server.plans.report import write_plan_report
    from thyrofed_server.plans.results import PlanResults, load_any_results
    from thyrofed_server.plans.terminal import print_plan
    from thyrofed_server.report import print_results, write_report

    results, folder = load_any_results(run), run.parent if run.is_file() else run
    try:
        if isinstance(results, PlanResults):
            write_plan_report(results, folder)
        else:
            write_report(results, folder)
    except KeyError:
        raise InputError(f"{run}: records are missing from results.json. Was it edited?") from None
    if as_json:
        print(results.model_dump_json(indent=1))
    elif isinstance(results, PlanResults):
        print_plan(results, folder)
    else:
        print_results(results)
        print(f"Report: {folder / 'report.html'}")
