"""The coordinator's Flower app: one study, from the sites' consent to the report. It is the same in a
simulation and in a consortium."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from thyrofed import __version__
from thyrofed.blobs import Blob
from thyrofed.design import POOLED, Rotation, rotations, taking_part
from thyrofed.files import write_atomically
from thyrofed.model import save_model
from thyrofed.protocol import Close, Closed, Deliver, Delivered, Open, Opened, make_id
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_server.arms import Arms
from thyrofed_server.exchange import Exchange, Queue
from thyrofed_server.journal import Journal
from thyrofed_server.open_run import OpenRun
from thyrofed_server.progress import Progress
from thyrofed_server.receipts import Receipts
from thyrofed_server.report import print_results, publish
from thyrofed_server.results import PrivacyRecord, Results, SiteRecord, load_results


@dataclass(frozen=True)
class Member:
    node_id: int
    identity: str


@dataclass(frozen=True)
class Job:
    study: Study
    out: Path
    members: Mapping[str, Member]
    simulated: bool = False
    # In a simulation: given a run id and some sites, starts one more site that holds all their patients.
    pool: Callable[[str, tuple[str, ...]], Member] | None = None
    receipts: Path | None = None  # a file that outlasts the run
    journal: Journal | None = None  # where the caller has opened it already
    queue: Queue = lambda ready: ()


def server_app(job: Job) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        progress = Progress(job.out, job.study.name, taking_part(job.study, job.members))
        journal = job.journal or Journal(job.out, job.study)
        with journal.opened():
            if not journal.manifest.finished:
                with progress.published():
                    _conduct(grid, job, journal, progress)
                    journal.finish()
            elif not job.simulated:
                _deliver_again(grid, job, journal, progress)
        print_results(load_results(job.out))
        print(f"Report: {job.out / 'report.html'}")

    return app


def _conduct(grid: Grid, job: Job, journal: Journal, progress: Progress) -> None:
    study = job.study
    if journal.manifest.opened:
        progress.say(f"Resuming the run in {job.out}.")
    else:
        journal.update(started=time.time())
    write_atomically(job.out / "study.yaml", study.as_yaml())
    # A member who joined after the run began is not in it, and one who was revoked is named as missing.
    named = study.model_copy(update={"sites": tuple(journal.manifest.opened) or study.sites})
    members = {name: job.members[name] for name in taking_part(named, job.members)}
    connect = partial(_open, grid, job, journal, progress)
    run = connect(journal.manifest.run, study, members, journal.manifest.opened)
    progress.show(sites=tuple(members), approved=tuple(members))

    def pool(rotation: Rotation) -> OpenRun:
        assert job.pool
        alone = study.model_copy(update={"sites": (POOLED,), "held_out": (), "compare": (), "quorum": None})
        pooled_run = make_id(run.id, rotation.training)
        return connect(pooled_run, alone, {POOLED: job.pool(pooled_run, rotation.training)}, {})

    system = system_for(study)
    arms = Arms(run, system, pool if job.pool else None)
    plan = [arms.eligible(rotation) for rotation in rotations(study, members)]
    if "pooled" in study.compare and not job.pool:
        arms.note("The pooled arm is left out: it needs all the data in one place, as only a simulation has.")
    journal.update(opened=run.opened)
    for number, rotation in enumerate(plan, 1):
        progress.show(model=(number, len(plan)))
        progress.begin("")
        folder = job.out / "model" / (f"without-{rotation.label}" if len(plan) > 1 else "")
        save_model(arms.rotate(rotation), study, folder)

    progress.begin("Writing the report")
    closing = run.quorum_of(tuple(members))
    closed = run.exchange.ask(
        dict.fromkeys(members, Close(run=run.id)), Closed, closing.need, closing.deadline_s
    )
    privacy = [PrivacyRecord(site=name, **dict(reply.spent)) for name, reply in closed if reply.spent]
    results = Results(
        study=study,
        unit=system.unit,
        threshold_rule=system.threshold_rule,
        synthetic=any(site.synthetic for site in run.opened.values()),
        simulated=job.simulated,
        seconds=time.time() - journal.manifest.started,
        sites=[
            SiteRecord(name=name, declared_patients=site.declared_patients, held_out=name in study.held_out)
            for name, site in run.opened.items()
        ],
        rounds=arms.rounds,
        privacy=sorted(privacy, key=lambda record: record.site),
        notes=arms.notes,
        sections=arms.sections,
    )
    publish(results.with_assessments(arms.assessments), job.out)
    if not job.simulated:
        _deliver(run, job.out)


def _deliver(run: OpenRun, out: Path) -> None:
    paths = [out / name for name in ("report.html", "results.json", "results.csv")]
    paths += [*out.glob("model/**/model.json"), *out.glob("model/**/weights.safetensors")]
    files = {path.relative_to(out).as_posix(): Blob(np.fromfile(path, np.uint8)) for path in paths}
    requests = dict.fromkeys(run.exchange.online(), Deliver(run=run.id, files=files))
    reached = dict(run.exchange.ask(requests, Delivered, 1, run.study.deadline_s))
    for name in sorted(run.opened.keys() - reached.keys()):
        run.progress.say(
            f"{name} is away. Once it is back, `thyrofed server resume` sends it the model and the report."
        )


def _deliver_again(grid: Grid, job: Job, journal: Journal, progress: Progress) -> None:
    """For sites that were away at the end. The run's own record stays as it is."""
    manifest = journal.manifest
    members = {name: member for name, member in job.members.items() if name in manifest.opened}
    _deliver(_open(grid, job, journal, progress, manifest.run, job.study, members, manifest.opened), job.out)


def _open(
    grid: Grid,
    job: Job,
    journal: Journal,
    progress: Progress,
    run: str,
    study: Study,
    members: Mapping[str, Member],
    opened: Mapping[str, Opened],
) -> OpenRun:
    identities = {name: member.identity for name, member in members.items()}
    nodes = {name: member.node_id for name, member in members.items()}
    exchange = Exchange(grid, nodes, progress, Receipts(job.receipts, identities), job.queue)
    if not opened:
        request = Open(
            run=run,
            version=__version__,
            study=study.model_dump(mode="json"),
            members=identities,
            receipts=exchange.receipts.by_site,
        )
        replies = {}
        for name, reply in exchange.ask(dict.fromkeys(members, request), Opened):
            replies[name] = reply
            if POOLED not in members:
                progress.show(approved=tuple(replies))
        opened = dict(sorted(replies.items()))
    return OpenRun(run, study, opened, exchange, journal, progress, job.simulated and not study.privacy)
