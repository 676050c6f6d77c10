"""The system's parts of the report."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from thyrofed.evaluation.figures import Figures
from thyrofed.evaluation.pool import Pool, pooled
from thyrofed.evaluation.queries import ClassCounts, ErrorSums, ScoreHistogram, SiteFigures
from thyrofed.federation import Federation, TooFewPatients
from thyrofed.masking.masks import threshold
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.readers.slides.cells import COMMON
from thyrofed.sections import Cell, Section, worded
from thyrofed.stats.auc import Area, Floats
from thyrofed.stats.proportions import wilson
from thyrofed.systems.frozen_triage.forests import Forests
from thyrofed.systems.frozen_triage.patches import enough, is_common
from thyrofed.systems.frozen_triage.relay import Relay
from thyrofed.systems.frozen_triage.review import SubtypeCounts, Tally, tally
from thyrofed.systems.frozen_triage.training import Overlap, dice_of
from thyrofed.systems.frozen_triage.tree import Fork, rules
from thyrofed.systems.llr_rf.diagnostics import fisher_p

Judged = Literal["test", "all"]


class HasCommon(Query):
    name = "has_common_subtypes"
    leaves = "whether the minimum number of patients have a common subtype"

    group: Judged

    def answer(self, site: SiteView) -> Floats:
        return np.array([site.has_enough(filter(is_common, site.cases))], np.float64)


def _can_hide(fed: Federation, group: Judged) -> bool:
    """A site with too few common slides adds zeros to a sum, and zeros hide nobody else's part."""
    if len(fed.sites) == 1:
        return True
    total = fed.sum(HasCommon(group=group))
    return bool(total.values[0] >= threshold(len(total.sites)))


def _on_common(kind: Any) -> type[Query]:
    """One of evaluation's queries, on the common subtypes alone."""

    class OnCommon(kind):  # type: ignore[misc]
        name = f"common-{kind.name}"
        leaves = f"without the rare subtypes: {kind.leaves}"

        def answer(self, site: SiteView) -> Floats:
            common = np.array([is_common(case) for case in site.cases])
            cases = enough(site, [case for case in site.cases if is_common(case)])
            if not cases:
                return np.zeros(np.shape(super().answer(site)))
            scores = {model.digest: site.scores(model)[common] for model in self.models}
            return np.asarray(super().answer(replace(site, cases=cases, _kept=dict(scores))))

    return OnCommon


ON_COMMON: dict[type[Query], type[Query]] = {
    kind: _on_common(kind) for kind in (ScoreHistogram, ClassCounts, ErrorSums, SiteFigures)
}


def _area(fed: Federation, model: Model, group: Judged) -> Area | None:
    if len(fed.sites) > 1:
        found = pooled(Pool.figures, fed, group, [model])
    else:
        found = [
            Figures.from_array(own.ravel())
            for own in fed.each(SiteFigures(group=group, models=(model,))).values()
        ]
    return found[0].area if found and found[0].patients else None


def _auc_row(name: str, area: Area | None) -> tuple[Cell, ...]:
    return (name, area.auc, worded(area.interval), "") if area else (name, None, None, "")


def _share_row(name: str, part: int, whole: int) -> tuple[Cell, ...]:
    if not whole:
        return name, None, None, "0 of 0"
    return name, part / whole, worded(wilson(part / whole, whole)), f"{part} of {whole}"


def _name(own: Tally) -> str:
    return " + ".join(kind or "not stated" for kind in own.kinds)


def result_sections(fed: Federation, model: Model, group: Judged) -> list[Section]:
    where = "test slides" if group == "test" else "the held-out slides"
    try:
        tallies = tally(fed, SubtypeCounts(group=group, model=model))
    except TooFewPatients:
        return []
    common = [own for own in tallies if set(own.kinds) <= {None, *COMMON}]
    rare = [own for own in tallies if not set(own.kinds) & {None, *COMMON}]
    everyone, area = Tally.of(tallies), _area(fed, model, group)
    # Where a few rare patients had to be joined to the common ones, the difference would single them out.
    without = area if common == tallies else None
    if common and rare and len(common + rare) == len(tallies) and _can_hide(fed, group):
        without = _area(Relay(fed, lambda query: ON_COMMON[type(query)](**dict(query))), model, group)
    figures = (
        _auc_row("AUC, all subtypes", area),
        _auc_row("AUC, without rare subtypes", without),
        (
            "Dice, without rare subtypes",
            dice_of(fed, Overlap(group=group, unet=model.tensors["unet"])),
            "",
            "",
        ),
        _share_row("Recall of review", everyone.caught, everyone.due),
        _share_row("Precision of review", everyone.caught, everyone.reviewed),
        _share_row("Workload saved", everyone.slides - everyone.reviewed, everyone.slides),
        _share_row(
            "Misclassified, among slides not reviewed", everyone.escaped, everyone.slides - everyone.reviewed
        ),
    )

    def errors(name: str, own: Tally, is_rare: bool) -> tuple[Cell, ...]:
        p: Cell = ""
        if is_rare and common:
            others = Tally.of(common)
            p = fisher_p(own.wrong, own.slides - own.wrong, others.wrong, others.slides - others.wrong)
        return name, own.slides, own.wrong, 100 * own.wrong / own.slides, own.reviewed, p

    by_subtype = [errors(_name(own), own, own in rare) for own in tallies]
    by_subtype += [errors("all rare", Tally.of(rare), True)] if len(rare) > 1 else []
    return [
        Section(
            title=f"Triage of {where}",
            text="Review is right for every TAL and TFCN, and for any misclassified slide. The workload "
            "saved is the share of slides that are not sent to review. Shares treat slides as independent.",
            columns=("Figure", "Value", "95% interval", "Slides"),
            rows=figures,
        ),
        Section(
            title=f"Errors by subtype, on {where}",
            text="Fisher's exact test compares each rare subtype with PTC and NG. Subtypes "
            f"with under {fed.min_patients} patients are joined.",
            columns=("Subtype", "Slides", "Misclassified", "Errors %", "Sent to review", "Fisher p"),
            rows=tuple(by_subtype),
            bars="Errors %",
        ),
    ]


def model_sections(tree: Fork, origin: str, forests: Forests | None) -> list[Section]:
    text = f"Sizes are of the largest lesion. {origin} An unreadable or empty slide goes to review."
    rules_section = Section(
        title="The triage tree", text=text, columns=("When", "Verdict"), rows=tuple(rules(tree))
    )
    if forests is None:
        text = (
            "The training patients were too few, or all of one class, for forests. A slide's probability is "
            "the heatmap's highest mean over a square of 0.25 mm."
        )
        return [rules_section, Section(title="No forest was fitted", text=text)]
    ranked = sorted(forests.importances.items(), key=lambda item: -item[1])
    return [
        rules_section,
        Section(
            title="The forest's features",
            text=f"Chosen by a first forest, on {forests.slides} slides that the U-Net did not train on.",
            columns=("Feature", "Importance %"),
            rows=tuple((name, 100 * share) for name, share in ranked),
            bars="Importance %",
        ),
    ]
