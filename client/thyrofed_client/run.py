"""A site's part in one run: whether a query may be answered, from whom, and with how much noise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from thyrofed import evaluation
from thyrofed.blobs import Blob
from thyrofed.cases import Case, Cohort
from thyrofed.design import trainings, trains_alone
from thyrofed.masking.encoding import Words, encode_statistics
from thyrofed.noise import gaussian
from thyrofed.protocol import Ask, Opened, Spent
from thyrofed.query import Arrays, Group, Query, SiteView
from thyrofed.refusals import Reason, Refused
from thyrofed.settings import Strict
from thyrofed.strategies import strategy_of
from thyrofed.strategies.local import train_round
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.systems.base import System
from thyrofed_client.accounting import epsilon_of
from thyrofed_client.budget import Budget, plan_for
from thyrofed_client.database import Database
from thyrofed_client.ledger import Ledger
from thyrofed_client.own_layers import OwnLayers
from thyrofed_client.patients import GROUPS, PinnedCohort, exclusions, readable
from thyrofed_client.site import Site
from thyrofed_client.steps import Kind, Steps


class RunRecord(Strict):
    """What a restarted site needs to go on."""

    id: str
    study: Study
    members: dict[str, str]
    cohort: PinnedCohort


def queries_for(system: System, *, trains: bool) -> tuple[type[Query], ...]:
    """All that a site answers in a study."""
    return (
        *(system.queries if trains else ()),
        *system.external_queries,
        *evaluation.queries_of(system.study),
    )


class Run:
    def __init__(
        self,
        site: Site,
        database: Database,
        record: RunRecord,
        cohort: Cohort,
        training_cases: Mapping[str, Sequence[Case]],
    ) -> None:
        self.id, self.study, self.members = record.id, record.study, record.members
        self.steps = Steps(database, self.id)
        self._site, self._ledger, self._training_cases = site, Ledger(database), training_cases
        self._system = system_for(self.study)
        self._trains = trainings(self.study, site.name, self.members) > 0
        # A held-out site with a budget protects them too, or one validation would use its patients up.
        protects = self.study.privacy is not None and (self._trains or site.policy.max_epsilon is not None)
        self._wanted = {p: protects and split == "train" for p, split in record.cohort.patients.items()}
        self._cohort = record.cohort.restore(cohort, self._ledger.marks())
        self._declared = sum(split == "train" for split in self._cohort.patients.values())
        self._budget = self.study.privacy and Budget(
            self._ledger,
            site.policy,
            self.id,
            self.study.privacy,
            plan_for(self._system, site.name, self.members, self._declared),
        )
        self._marked = False
        self._look()

    def open(self) -> Opened:
        if self._budget:
            self._budget.check()
        return Opened(
            declared_patients=self._declared,
            min_patients=self._site.policy.min_patients,
            groups=tuple(group for group in GROUPS if self._has_enough(group)),
            annotated_groups=tuple(group for group in GROUPS if self._has_enough(group, annotated=True)),
            has_protected=any(self._protected.values()),
            synthetic=self._site.synthetic,
        )

    def admit(self, ask: Ask) -> Query:
        """The query, if the approved study covers it and the way in which its answer would leave."""
        kind = {query.name: query for query in queries_for(self._system, trains=self._trains)}.get(ask.query)
        if kind is None or not {self._site.name} <= set(ask.sites) <= self.members.keys():
            raise Refused(Reason.NOT_ALLOWED)
        alone = ask.sites == (self._site.name,) and trains_alone(self.study, self._site.name, self.members)
        unmasked = not self.study.masking and len(ask.sites) > 1
        if not {"masked": len(ask.sites) > 1, "clear": alone or unmasked, "each": kind.alone}[ask.mode]:
            raise Refused(Reason.NOT_ALLOWED)
        inputs = {blob.digest: self._with_own_layers(blob, ask) for blob in ask.inputs}
        query = kind.model_validate_json(ask.fields, context=inputs)
        if not self._marked:
            # Not before the first query, so that a study which another site refuses marks nobody.
            self._ledger.mark(self._wanted)
            self._marked = True
            self._look()
        if not self._has_enough(query.group, query.annotated):
            raise Refused(Reason.TOO_FEW)
        return query

    def answer(self, ask: Ask, query: Query) -> Callable[[], Words]:
        """Compute and charge. The result gives fresh words, and holds no model in memory meanwhile."""
        step, view = ask.step, self._views[query.group, query.annotated]
        self.steps.forget("answer", but=[step])
        if query.numbers == "statistics" and not self.is_noised(query.group):
            answer = {"values": np.asarray(query.answer(view), dtype=np.float64)}  # the same at any time
            return lambda: _encode(answer, ask)
        if not self.steps.is_stored(step):
            self._compute(ask, query, view)
        return lambda: _encode(self.steps.answer(step), ask)

    def is_noised(self, group: Group) -> bool:
        return self._budget is not None and group == "train"

    def patients_in(self, group: Group, annotated: bool = False) -> int:
        return self._declared if self.is_noised(group) else self._patients[group, annotated]

    def close(self) -> Spent | None:
        self.steps.end()
        if not self._budget:
            return None
        delta, covered = self._site.policy.delta, sum(self._protected.values())
        return Spent(
            epsilon=epsilon_of(self._ledger.charges(of=self.id), delta),
            epsilon_total=self._ledger.epsilon(delta),
            delta=delta,
            covered_patients=covered,
            uncovered_patients=len(self._protected) - covered,
        )

    def _look(self) -> None:
        marks = self._ledger.marks()
        self._protected = {patient: marks.get(patient, wanted) for patient, wanted in self._wanted.items()}
        noised = self.is_noised("train")
        groups = {
            (group, annotated): cases
            for annotated in (False, True)
            for group, cases in readable(
                self._cohort, self._system, self._protected, noised_training=noised, annotated=annotated
            ).items()
        }
        self._patients = {key: len({case.patient for case in cases}) for key, cases in groups.items()}
        excluded = exclusions(self._cohort, groups["all", False], self.study.target, self._protected)
        self._views = {
            (group, annotated): SiteView(
                name=self._site.name,
                system=self._system,
                cases=cases,
                min_patients=self._site.policy.min_patients,
                declared_patients=self._declared,
                training_cases=self._training_cases,
                excluded=excluded if (group, annotated) == ("all", False) else (),
            )
            for (group, annotated), cases in groups.items()
        }

    def _has_enough(self, group: Group, annotated: bool = False) -> bool:
        return self.patients_in(group, annotated) >= self._site.policy.min_patients

    def _compute(self, ask: Ask, query: Query, view: SiteView) -> None:
        charge = None
        if self._budget and query.group == "train":
            mechanism, charge = self._budget.allow(query.name)
            view = replace(view, mechanism=mechanism, noise_multiplier=charge.noise_multiplier)
        files: dict[Kind, Arrays] = (
            self._train(ask, query, view)
            if query.numbers == "weights"
            else {"answer": _noised_sum(query, view)}
        )
        self.steps.store(ask.step, files, query.name, charge)

    def _train(self, ask: Ask, query: Query, view: SiteView) -> dict[Kind, Arrays]:
        follows = ask.follows.get(self._site.name)
        self.steps.forget("state", but=[follows])
        self.steps.forget("strategy", but=[follows])
        strategy = strategy_of(self.study, alone=len(ask.sites) == 1)
        kind: Kind = "personal" if strategy.personal else "strategy"
        view = replace(view, state=self.steps.state(follows))
        broadcast = ask.broadcast.array if ask.broadcast else None
        update, carried = train_round(query, view, strategy, broadcast, self.steps.state(follows, kind))
        tally = [view.declared_patients, 0] if view.mechanism else [update.weight, update.loss]
        answer: Arrays = {"values": update.change, "tally": np.array(tally, dtype=np.float64)}
        return {"answer": answer, "state": update.state, kind: carried}

    def _with_own_layers(self, blob: Blob, ask: Ask) -> Blob:
        """The array as this site uses it. Queries never learn that a part of it was replaced."""
        personal = ask.personal.get(blob.digest)
        own = personal and self.steps.state(personal.steps.get(self._site.name), "personal")
        if not personal or not own:
            return blob
        return OwnLayers(self._site.state, self.id).put_into(blob, own, personal.start)


def _noised_sum(query: Query, view: SiteView) -> Arrays:
    sensitivity = query.sensitivity(view.system)
    if sensitivity is None or view.mechanism is None or view.mechanism.sample_rate < 1:
        raise Refused(Reason.UNBOUNDED)
    values = np.asarray(query.answer(view), dtype=np.float64)
    return {"values": np.asarray(values + gaussian(values.shape, view.noise_multiplier * sensitivity))}


def _encode(answer: Arrays, ask: Ask) -> Words:
    if ask.mode == "each":
        return [answer["values"]]
    try:
        if "tally" not in answer:
            return [encode_statistics(answer["values"], len(ask.sites))]
        if ask.scale is None:
            raise Refused(Reason.MALFORMED)
        weight, loss = answer["tally"]
        return ask.scale.encode(answer["values"], weight, loss, len(ask.sites))
    except OverflowError:
        raise Refused(Reason.OUT_OF_RANGE) from None
