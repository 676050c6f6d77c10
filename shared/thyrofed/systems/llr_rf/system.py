"""The system `llr-rf`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from thyrofed.cases import Case
from thyrofed.errors import InputError
from thyrofed.federation import Federation, TooFewPatients
from thyrofed.model import Model
from thyrofed.query import Group, Mechanism, SiteView
from thyrofed.sections import Section
from thyrofed.settings import suggest
from thyrofed.study import Study
from thyrofed.systems.base import Outcome, System
from thyrofed.systems.llr_rf import performance, report
from thyrofed.systems.llr_rf.gaps import Gap, find_gaps
from thyrofed.systems.llr_rf.options import Kind, Options, PrivateOptions, options_of
from thyrofed.systems.llr_rf.predict import predict
from thyrofed.systems.llr_rf.private import ClippedGradient, CrossProducts, private_logistic
from thyrofed.systems.llr_rf.ranking import Ranker
from thyrofed.systems.llr_rf.schema import PAPER
from thyrofed.systems.llr_rf.scoring import scores_at
from thyrofed.systems.llr_rf.steps import Floats, Steps, abreast
from thyrofed.systems.llr_rf.survey import Survey, survey
from thyrofed.systems.llr_rf.tiers import OwnTiers, gather, with_cut_offs
from thyrofed.systems.llr_rf.together import DESCRIBING, FITTING, Together, complete
from thyrofed.systems.llr_rf.training import Training

if TYPE_CHECKING:
    from thyrofed.export import Graph


@dataclass(frozen=True, kw_only=True)
class Findings(Outcome):
    models: dict[Kind, Model]  # the final one and the members
    gaps: dict[str, Gap]
    survey: Survey
    training: Training | None  # None under privacy


@lru_cache(maxsize=16)  # `site check` asks once for every row
def _no_column(name: str, columns: frozenset[str]) -> str:
    return (
        f"the table has no column '{name}'. {suggest(name, sorted(columns))} Map the site's own header under "
        "features.columns in the site file, or add an empty column if it is not recorded."
    )


class LlrRf(System):
    summary = (
        "Selects characteristics from a table of nodules by LASSO logistic regression, fits a random forest "
        "and comparison models from summed counts and gradients, and sets four tiers of risk. Under "
        "differential privacy it fits a logistic model alone."
    )
    modality = "features"
    threshold_rule = (
        "The threshold is the ROC point nearest the corner, in validation patients together with training "
        "patients as scored by the repeats that left them out; under privacy, in validation patients alone."
    )

    def __init__(self, study: Study) -> None:
        self.options = options_of(study)
        self.unit = "nodules" if self.options.features == PAPER else "rows"
        filled = self.options.model_dump(mode="json")
        filled["features"] = [f.model_dump(mode="json", exclude_defaults=True) for f in self.options.features]
        self.study = study.model_copy(update={"options": filled})
        fitting = (CrossProducts, ClippedGradient) if study.privacy else FITTING
        self.queries = (*DESCRIBING, *fitting, Together)
        self.external_queries = (OwnTiers,) if study.held_out or study.only_validates else ()

    def usable(self, case: Case) -> bool:
        if not super().usable(case):
            return False
        try:
            for feature in self.options.features:
                if case.columns and feature.name not in case.columns:
                    raise InputError(_no_column(feature.name, case.columns))
                feature.read(case.values.get(feature.name, ""))
        except InputError as error:
            if self.options.features != PAPER:
                raise
            raise InputError(f"{error} For columns other than the paper's, set options.features.") from None
        return True

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        if isinstance(self.options, PrivateOptions):
            return {ClippedGradient.name: (Mechanism(), self.options.steps)}
        return {}

    def run(self, fed: Federation) -> Outcome:
        options, ranker = self.options, Ranker.of(fed)
        source: Group = "validation" if self.study.privacy else "train"
        try:
            gaps = complete(fed, find_gaps(options.features, source))
            found = complete(fed, survey(options.features, source, fed.min_patients))
        except TooFewPatients as error:
            why = "Under `privacy`, llr-rf fits its encoding on the validation patients. "
            raise TooFewPatients(f"{why if self.study.privacy else ''}{error}") from None
        models: dict[Kind, Model]
        if isinstance(options, Options):
            training = Training(fed, options, found, self.study.seed)
            models = training.fit()
        else:
            training, models = None, {"logistic": private_logistic(fed, found, options.steps)}

        evidence = []
        groups: tuple[Group, ...] = ("train", "validation") if training else ("validation",)
        for group in groups:
            try:
                evidence.append(complete(fed, abreast(gather(m, group, ranker) for m in models.values())))
            except TooFewPatients:
                if not evidence:
                    raise
        for index, kind in enumerate(models):
            models[kind] = with_cut_offs(models[kind], [by_model[index] for by_model in evidence])
        members: dict[str, Model] = {kind: model for kind, model in models.items() if kind != options.model}
        return Findings(
            models[options.model], members, models=models, gaps=gaps, survey=found, training=training
        )

    def describe(self, fed: Federation, outcome: Outcome) -> list[Section]:
        assert isinstance(outcome, Findings)
        models, training, ranker = outcome.models, outcome.training, Ranker.of(fed)

        def sections(*tables: Steps[list[Section]]) -> list[Section]:
            return [section for found in complete(fed, abreast(tables)) for section in found]

        def tiers(group: Group, shown: dict[Kind, Model]) -> Steps[list[Section]]:
            return performance.tier_sections(
                shown, self.options.model, self.study.target, group, fed.min_patients
            )

        scores: list[Section] = []
        with suppress(TooFewPatients):
            scores += sections(
                tiers("test", models), performance.abnormal_sections(outcome.model, "test", ranker)
            )
        if training:
            scores += sections(
                tiers("train", {self.options.model: outcome.model}),
                *([] if scores else [performance.abnormal_sections(outcome.model, "train", ranker)]),
                performance.repeat_sections(models, ranker),
            )
        return [
            *scores,
            *(report.training_sections(training) if training else ()),
            *report.coefficient_sections(models, training),
            *sections(report.characteristic_sections(outcome.survey, "all" if training else "validation")),
            report.encoding_section(outcome.survey, outcome.gaps, "training" if training else "validation"),
        ]

    def describe_external(self, fed: Federation, outcome: Outcome) -> list[Section]:
        return list(performance.held_out_sections(fed, outcome.model, self.study.target))

    def score(self, model: Model, site: SiteView) -> Floats:
        scores: Floats = scores_at(site, model).mean(axis=0)
        return scores

    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        return (row for given in inputs for row in predict(model, self.study.target, given))

    def graphs(self, model: Model) -> "list[Graph]":
        from thyrofed.systems.llr_rf.graph import graph_of  # brings torch

        return [graph_of(model)]
