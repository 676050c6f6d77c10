"""The coordinator's Flower app: one study, from the sites' consent to the report. It is the same in a
simulation and in a consortium."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from thyrofed import __version__
from thyrofed.design import POOLED, Rotation, rotations, taking_part
from thyrofed.earlier import model_of
from thyrofed.federation import Stage
from thyrofed.files import write_atomically
from thyrofed.model import Model, save_model
from thyrofed.protocol import Open, Opened, Spent, make_id
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_server.arms import Arms
from thyrofed_server.exchange import Exchange
from thyrofed_server.journal import Journal
from thyrofed_server.open_run import OpenRun
from thyrofed_server.progress import Progress
from thyrofed_server.receipts import Receipts
from thyrofed_server.report import print_results, publish
from thyrofed_server.results import PrivacyRecord, Results, SiteRecord, installed_versions, load_results
from thyrofed_server.shared_stages import SharedStages
from thyrofed_server.waiting import Queue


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
    shared_stages: Path | None = None  # a folder of the runs of one sweep, on the same sites and data
    adapt_stage: Callable[[Stage], Stage] = lambda stage: stage  # by which a dry run cuts training short


def server_app(job: Job) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        progress = Progress(job.out, job.study.name, taking_part(job.study, job.members))
        journal = job.journal or Journal(job.out, job.study)
        with journal.opened():
            conductor = _Conductor(grid, job, journal, progress)
            if not journal.manifest.finished:
                with progress.published():
                    conductor.conduct()
                    journal.finish()
            elif not job.simulated:
                conductor.deliver_again()
        print_results(load_results(job.out))
        print(f"Report: {job.out / 'report.html'}")

    return app


@dataclass(frozen=True)
class _Conductor:
    grid: Grid
    job: Job
    journal: Journal
    progress: Progress

    def conduct(self) -> None:
        job, study, manifest = self.job, self.job.study, self.journal.manifest
        if manifest.opened:
            self.progress.say(f"Resuming the run in {job.out}.")
        else:
            self.journal.update(started=time.time())
        earlier, earlier_study = self._earlier()
        write_atomically(job.out / "study.yaml", study.as_yaml())
        # A member who joined after the run began is not in it, and one who was revoked is named as missing.
        named = study.model_copy(update={"sites": tuple(manifest.opened) or study.sites})
        members = {name: job.members[name] for name in taking_part(named, job.members)}
        run = self._open(manifest.run, study, members, manifest.opened)
        self.progress.show(sites=tuple(members), approved=tuple(members))

        arms = Arms(run, system_for(study), self._open_pooled if job.pool else None, earlier)
        plan = [arms.eligible(rotation) for rotation in rotations(study, members)]
        if "pooled" in study.compare and not job.pool:
            arms.note("The pooled arm is left out: it needs all data in one place, as only a simulation has.")
        self.journal.update(opened=run.opened)
        arms.describe_cohorts()
        for number, rotation in enumerate(plan, 1):
            self.progress.show(model=(number, len(plan)))
            self.progress.begin("")
            folder = job.out / "model" / (f"without-{rotation.label}" if len(plan) > 1 else "")
            trained = dict(study.model.trained if study.model else {})
            trained |= {name: (*trained.get(name, ()), run.id) for name in rotation.training}
            save_model(
                arms.rotate(rotation), earlier_study if study.only_validates else study, folder, trained
            )

        self.progress.begin("Writing the report")
        publish(self._results(arms, run.close()), job.out)
        if not job.simulated:
            run.deliver(job.out)

    def deliver_again(self) -> None:
        """For sites that were away at the end. The run's own record stays as it is."""
        manifest = self.journal.manifest
        members = {name: member for name, member in self.job.members.items() if name in manifest.opened}
        self._open(manifest.run, self.job.study, members, manifest.opened).deliver(self.job.out)

    def _earlier(self) -> tuple[Model | None, Study]:
        """The model that the study names, and the study that made it."""
        named, copy = self.job.study.model, self.job.out / "journal" / "start"
        if named is None:
            return None, self.job.study
        model, study = model_of(named, copy)
        save_model(model, study, copy, named.trained)
        return model, study

    def _results(self, arms: Arms, spent: Mapping[str, Spent]) -> Results:
        study, sites = self.job.study, arms.run.opened
        return Results(
            study=study,
            method=arms.system.summary,
            versions=installed_versions(),
            unit=arms.system.unit,
            threshold_rule=arms.system.threshold_rule,
            synthetic=any(site.synthetic for site in sites.values()),
            simulated=self.job.simulated,
            seconds=time.time() - self.journal.manifest.started,
            sites=[
                SiteRecord(
                    name=name,
                    declared_patients=site.declared_patients,
                    held_out=study.only_validates or name in study.held_out,
                )
                for name, site in sites.items()
            ],
            rounds=arms.rounds,
            privacy=[PrivacyRecord(site=name, **dict(spent[name])) for name in sorted(spent)],
            notes=arms.notes,
            sections=arms.sections,
        ).with_assessments(arms.assessments)

    def _open_pooled(self, rotation: Rotation) -> OpenRun:
        assert self.job.pool
        changes = {"sites": (POOLED,), "held_out": (), "compare": (), "quorum": None}
        run = make_id(self.journal.manifest.run, rotation.training)
        members = {POOLED: self.job.pool(run, rotation.training)}
        return self._open(run, self.job.study.model_copy(update=changes), members, {})

    def _open(
        self, run: str, study: Study, members: Mapping[str, Member], known: Mapping[str, Opened]
    ) -> OpenRun:
        """Asks the sites to take part, unless their answers are `known` from before."""
        identities = {name: member.identity for name, member in members.items()}
        nodes = {name: member.node_id for name, member in members.items()}
        receipts = Receipts(self.job.receipts, identities)
        exchange, opened = Exchange(self.grid, nodes, self.progress, receipts, self.job.queue), dict(known)
        if not known:
            settings = study.model_dump(mode="json")
            request = Open(
                run=run, version=__version__, study=settings, members=identities, receipts=receipts.by_site
            )
            for name, reply in exchange.ask(dict.fromkeys(members, request), Opened):
                opened[name] = reply
                if POOLED not in members:
                    self.progress.show(approved=tuple(opened))
        rows_at_hand = self.job.simulated and not study.privacy
        folder = self.job.shared_stages
        return OpenRun(
            run,
            study,
            dict(sorted(opened.items())),
            exchange,
            self.journal,
            self.progress,
            rows_at_hand,
            adapt_stage=self.job.adapt_stage,
            shared=SharedStages(folder, self.job.study) if folder else None,
        )
