"""DVT (Han et al.): find the thyroid's slices, then score them with a network that starts from the finder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.cases import Case, CtScan
from thyrofed.errors import InputError
from thyrofed.evaluation import operating_point, validation_auc
from thyrofed.federation import Federation, Stage, TooFewPatients
from thyrofed.model import Model
from thyrofed.query import Mechanism, Query, SiteView
from thyrofed.sections import Section
from thyrofed.study import Study
from thyrofed.systems.base import Outcome, System
from thyrofed.systems.dvt import queries
from thyrofed.systems.dvt.queries import FinderRound, Readiness, RiskRound, SliceCounts, learner
from thyrofed.systems.dvt.report import slice_section
from thyrofed.systems.dvt.settings import resolve
from thyrofed.systems.dvt.slices import pairs_of

if TYPE_CHECKING:
    from thyrofed.export import Graph

NO_THYROID = "No thyroid was found in this scan, so it is not scored."
MONTAGE_SLICES = 23


class Dvt(System):
    summary = (
        "One neural network is trained to find the thyroid's slices in CT scans, and another to tell the "
        "label from those slices."
    )
    modality = "ct"
    unit = "scans"
    queries = (Readiness, FinderRound, RiskRound, SliceCounts)
    external_queries = (SliceCounts,)

    def __init__(self, study: Study) -> None:
        self.options, self.training = resolve(study)
        filled = {"options": self.options.model_dump(mode="json"), "training": self.training.model_dump()}
        self.study = study.model_copy(update=filled)

    def usable(self, case: Case) -> bool:
        return super().usable(case) and case.ct is not None

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        return {}

    def run(self, fed: Federation) -> Outcome:
        _require_marks(fed)
        # All at once, so that weights which cannot be had stop the study before hours of training.
        starts = {role: learner(self.study).start(role) for role in ("finder", *self.options.comparisons)}
        finder = self._finder(fed, starts.pop("finder"))
        final = self._risk_model(fed, "final", learner(self.study).start("final", finder), finder)
        return Outcome(final, {role: self._risk_model(fed, role, x, finder) for role, x in starts.items()})

    def train_on(self, fed: Federation, model: Model) -> Outcome:
        """Sites that have marked no slices use the finder as it is."""
        role, finder = self._checked_role(model), model.tensors["finder"]
        with suppress(TooFewPatients):
            _require_marks(fed)
            finder = self._finder(fed, finder)
        return Outcome(self._risk_model(fed, role, model.tensors["risk"], finder))

    def describe(self, fed: Federation, outcome: Outcome) -> list[Section]:
        answers = fed.each(SliceCounts(group="test", finder=outcome.model.tensors["finder"]))
        return slice_section("Thyroid slices in test patients", answers)

    def describe_external(self, fed: Federation, outcome: Outcome) -> list[Section]:
        answers = fed.each(SliceCounts(group="all", finder=outcome.model.tensors["finder"]))
        return slice_section("Thyroid slices at the held-out center", answers)

    def score(self, model: Model, site: SiteView) -> NDArray[np.float64]:
        """A scan in which no thyroid is found ranks lowest."""
        role, risk = self._checked_role(model), learner(self.study).risk
        found = zip(queries.scans_of(site), queries.runs_of(site, model.tensors["finder"]), strict=True)
        return np.array([risk(role, model.tensors["risk"], scan, run) if run else 0.0 for scan, run in found])

    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        from thyrofed.readers.ct.inputs import ct_inputs

        role = self._checked_role(model)
        for name, scan, series in ct_inputs(inputs):
            found = {"error": scan} if isinstance(scan, str) else self._row(model, role, scan, series)
            yield {"input": name} | found

    def graphs(self, model: Model) -> "list[Graph]":
        from thyrofed.systems.dvt.graph import graphs_of

        role, copy_with = self._checked_role(model), learner(self.study).copy_with
        finder, risk = copy_with("finder", model.tensors["finder"]), copy_with(role, model.tensors["risk"])
        return graphs_of(finder, risk, self.options)

    def _row(self, model: Model, role: str, scan: CtScan, series: str) -> dict[str, Any]:
        from thyrofed.png import as_png
        from thyrofed.readers.ct.pictures import montage, spread

        run = learner(self.study).find(model.tensors["finder"], scan)
        used = np.unique(pairs_of(run, self.options.max_pairs)).tolist()
        shown = spread(used or range(len(scan.pixels)), MONTAGE_SLICES)
        row = {
            "thyroid_slices": f"{run[0]}-{run[-1]}" if run else "none",
            "slices_used": " ".join(map(str, used)),
            "series": series,
            "montage": as_png(montage(scan, shown, run, columns=6)),
        }
        if not run:
            return row | {"error": NO_THYROID}
        probability = learner(self.study).risk(role, model.tensors["risk"], scan, run)
        return {"probability": probability, "prediction": int(probability >= model.threshold)} | row

    def _finder(self, fed: Federation, start: Blob) -> Blob:
        finder = self._train(
            fed,
            "finder",
            start,
            lambda weights, number: FinderRound(weights=weights, number=number),
            lambda weights: _slice_accuracy(fed, weights),
        )
        _require(fed, Readiness(finder=finder), "a thyroid found", "Raise training.finder_rounds.")
        return finder

    def _risk_model(self, fed: Federation, role: str, start: Blob, finder: Blob) -> Model:
        settings = {"role": role, "layout": self._layout(role)}

        def model_of(weights: Blob) -> Model:
            return Model(tensors={"finder": finder, "risk": weights}, settings=settings)

        best = self._train(
            fed,
            role,
            start,
            lambda weights, number: RiskRound(weights=weights, number=number, finder=finder, role=role),
            lambda weights: validation_auc(fed, model_of(weights)),
        )
        return model_of(best).at_threshold(operating_point(fed, model_of(best)))

    def _train(
        self,
        fed: Federation,
        role: str,
        start: Blob,
        query: Callable[[Blob, int], Query],
        validate: Callable[[Blob], float | None],
    ) -> Blob:
        stage = Stage(
            name={"finder": "slice finder", "final": "risk"}.get(role, role),
            rounds=self.training.finder_rounds if role == "finder" else self.training.rounds,
            start={"weights": start},
            averaged=("weights",),
            query=lambda now, number: query(now["weights"], number),
            validate=lambda now: validate(now["weights"]),
            layout=learner(self.study).shapes(role),
            recipe=self._finder_recipe() if role == "finder" else None,
        )
        return fed.train(stage)["weights"]

    def _finder_recipe(self) -> str:
        options = self.options.model_dump(exclude={"comparisons", "max_pairs"})
        return repr((options, self.training.model_dump(exclude={"rounds", "rate", "token_rate"})))

    def _layout(self, role: str) -> dict[str, Any]:
        return {"finder": learner(self.study).shapes("finder"), "risk": learner(self.study).shapes(role)}

    def _checked_role(self, model: Model) -> str:
        role = queries.approved_role(self.study, str(model.settings.get("role")))
        if model.settings.get("layout") != self._layout(role):
            raise InputError(
                "The model's weights do not fit its networks as the installed timm builds them. "
                "Install the version of timm that trained it."
            )
        return role


def _require_marks(fed: Federation) -> None:
    _require(fed, Readiness(), "marked scans", "Give `thyroid_slices`, or a mask, in the case table.")


def _require(fed: Federation, query: Readiness, what: str, remedy: str) -> None:
    need, ready = min(2, len(fed.sites)), round(fed.sum(query).values[0])
    if ready < need:
        raise TooFewPatients(
            f"Sites with min_patients training patients with {what}: {ready}, of {need} needed. {remedy}"
        )


def _slice_accuracy(fed: Federation, finder: Blob) -> float | None:
    try:
        counts = fed.sum(SliceCounts(group="validation", finder=finder)).values.ravel()[:4]
    except TooFewPatients:
        return None
    return float((counts[0] + counts[3]) / counts.sum()) if counts.sum() else None
