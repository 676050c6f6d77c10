"""PTC-MAS's own tables: the detector, the crop methods against each other, and cross-validation."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from thyrofed.evaluation import Candidate, evaluate
from thyrofed.evaluation.records import ALL
from thyrofed.federation import Federation, Weights
from thyrofed.model import Model
from thyrofed.sections import Cell, Section, worded
from thyrofed.systems.ptc_mas.precision import SiteDetection, pooled_precision

Judged = Literal["test", "all"]

_WHO = {"test": "test patients", "all": "held out"}


def detection(fed: Federation, weights: Weights, group: Judged) -> list[Section]:
    counts = dict(sorted(fed.each(SiteDetection(group=group, weights=weights)).items()))
    if len(counts) > 1 and (pooled := pooled_precision(fed, weights, group)) is not None:
        counts[ALL] = np.append(np.sum(list(counts.values()), axis=0)[:-1], pooled)
    section = Section(
        title=f"Nodule detection: {_WHO[group]}",
        text="On annotated scans. A box is right if it is the first to overlap a nodule's box with an IoU of "
        "0.5. Precision and recall are those of the boxes that go to the classifiers. Average precision (AP) "
        "ranks all boxes by confidence.",
        columns=("Site", "Scans", "Nodules", "Boxes", "Precision", "Recall", "AP"),
        rows=tuple(
            (
                site,
                int(scans),
                int(nodules),
                int(boxes),
                hits / boxes if boxes else None,
                hits / nodules,
                area,
            )
            for site, (scans, nodules, boxes, hits, area) in ((x, own.tolist()) for x, own in counts.items())
        ),
    )
    return [section] if counts else []


def crop_methods(
    fed: Federation, methods: tuple[str, str], pairs: Mapping[str, tuple[Model, Model]], group: Judged
) -> list[Section]:
    """`pairs` has, by its name in the table, each model as it is trained on the crops of either method."""
    rows: list[tuple[Cell, ...]] = []
    for name, models in pairs.items():
        candidates = [Candidate("federated", *each) for each in zip(methods, models, strict=True)]
        found = evaluate(fed, candidates, cohort="internal" if group == "test" else "external", held_out=None)
        for test in (each for each in found.comparisons if each.site == ALL):
            aucs = [each.auc for each in found.evaluations if each.site == ALL]
            interval = worded(test.difference_ci)
            p = "< 0.001" if test.p is not None and test.p < 0.001 else test.p
            rows.append((name, *aucs, test.difference, interval, p))
    section = Section(
        title="Method {} against Method {}: ".format(*methods) + _WHO[group],
        text="The same networks and the same boxes. Method I stretches a box to a square, Method II widens "
        "it to one, and Method III pads it, and so keeps its size. The test is DeLong's, paired, and "
        "clustered by patient.",
        columns=("Model", *(f"AUC, Method {x}" for x in methods), "Difference", "95% interval", "p"),
        rows=tuple(rows),
    )
    return [section] if rows else []


def cross_validation(names: Sequence[str], counts: NDArray[np.float64]) -> Section:
    """`counts` has a row for each fold, as `FoldAccuracy` gives it."""
    title, text = "Cross-validation", "No site has enough training patients to leave a fold out."
    if not counts[:, 0].all():
        return Section(title=title, text=text)
    accuracy = (counts[:, 1:] / counts[:, :1]).T
    return Section(
        title=title,
        text=f"Accuracy at a probability of 0.5 on {int(counts[:, 0].sum())} training images, in folds by "
        "patient. The classifiers are trained anew without each fold. The detector is not, so its boxes here "
        "are a little better than on new patients.",
        columns=("Model", *(f"Fold {fold + 1}" for fold in range(len(counts))), "Mean"),
        rows=tuple(
            (name, *own.tolist(), float(own.mean())) for name, own in zip(names, accuracy, strict=True)
        ),
    )
