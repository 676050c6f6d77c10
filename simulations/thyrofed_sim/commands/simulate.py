"""`thyrofed simulate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from thyrofed.commands.arguments import AsJson, Overrides
from thyrofed.errors import InputError, ThyrofedError

if TYPE_CHECKING:
    from thyrofed_sim.dry_run import DryRun, Estimate, Needs

app = typer.Typer()


@app.command()
def simulate(
    study: Annotated[Path, typer.Argument(metavar="STUDY.yaml")],
    sites: Annotated[list[Path], typer.Argument(metavar="SITE.yaml...")],
    out: Annotated[Path | None, typer.Option(help="The run's folder. Only a dry run needs none.")] = None,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say which sites are eligible, and what the study needs.")
    ] = False,
    timing: Annotated[bool, typer.Option(help="In a dry run, time short trials for an estimate.")] = True,
    as_json: AsJson = False,
    engine: Annotated[
        Literal["process", "ray"], typer.Option(help="Where the runs are computed.")
    ] = "process",
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Of a running Ray cluster; by default this machine's."),
    ] = None,
    gpus_per_run: Annotated[
        float | None, typer.Option(help="On Ray: 1 if there are GPUs, or a share.")
    ] = None,
    cpus_per_run: Annotated[
        int | None, typer.Option(min=1, help="On Ray: a GPU's share of cores, or 1.")
    ] = None,
) -> None:
    """Run a study on several sites, with its seeds and its sweep. The same command again resumes it."""
    from contextlib import redirect_stdout

    from thyrofed.plan import load_plan
    from thyrofed_server.plans.results import PlanResults
    from thyrofed_sim.dry_run import DryRun
    from thyrofed_sim.plan_run import carry_out
    from thyrofed_sim.ray_engine import cluster_for

    cluster = cluster_for(engine, address, gpus_per_run, cpus_per_run)
    wanted = load_plan(study, overrides or ())
    if dry_run:
        _tell_needs(DryRun(wanted, sites, out), timing=timing, as_json=as_json)
        return
    if out is None:
        raise InputError("Give the run's folder with --out, or ask for a --dry-run.")
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        results = carry_out(wanted, sites, out, cluster)
    if as_json:
        print(results.model_dump_json(indent=1))
    if isinstance(results, PlanResults) and (failed := sum(bool(run.error) for run in results.runs)):
        raise ThyrofedError(f"{failed} of the runs failed. The same command tries them again.")


def _tell_needs(dry_run: "DryRun", *, timing: bool, as_json: bool) -> None:
    needs = dry_run.needs()
    if not as_json:
        _print_needs(needs)
    if timing and not needs.problems:
        print("Timing short trials. --no-timing skips them.", file=sys.stderr)
        estimate = dry_run.estimate()
        needs = needs.model_copy(update={"estimate": estimate})
        if not as_json:
            _print_estimate(estimate)
    if as_json:
        print(needs.model_dump_json(indent=2))
    if needs.problems:
        raise InputError(f"The study cannot run as it is. {' '.join(needs.problems)}")


def _print_needs(needs: "Needs") -> None:
    from thyrofed.terminal import printable

    for site in needs.sites:
        patients = "" if site.training_patients is None else f", {site.training_patients:,} training patients"
        verdict = f"eligible ({site.role}{patients})" if site.eligible else "not eligible"
        print(printable(f"{site.name}: {verdict}. {site.reason}".strip()))
    finished = f", of which {needs.finished_runs:,} are finished" if needs.finished_runs else ""
    print(f"Runs: {needs.runs:,}{finished}\nTrainings to do: {needs.trainings:,}", flush=True)


def _print_estimate(estimate: "Estimate") -> None:
    from rich.filesize import decimal

    from thyrofed_server.progress import duration

    kept, peak, free = map(decimal, (estimate.disk_bytes, estimate.peak_disk_bytes, estimate.free_disk_bytes))
    print(f"Time: about {duration(estimate.seconds)}, in one process")
    print(f"Disk: about {kept} at the end and {peak} at the peak; {free} are free")
    print(estimate.method)
