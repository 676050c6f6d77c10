"""Nodules that a model found. They take the place of a case's annotations before any classifier sees it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from thyrofed.cases import Case, Nodule, Scan


@dataclass(frozen=True)
class Finding(Nodule):
    confidence: float = 1.0
    weight: float = 1.0  # of its logit in its case's


Findings = tuple[tuple[Finding, ...], ...]  # for each scan of a case, with the surest first


def with_findings(case: Case, findings: Findings) -> Case:
    content = hashlib.sha256(case.digest.encode())
    for place, own in enumerate(findings):
        for x in own:
            outline = None if x.outline is None else x.outline.tobytes()
            content.update(repr((place, x.box, x.confidence, x.weight, outline)).encode())
    scans = tuple(replace(scan, nodules=own) for scan, own in zip(case.scans, findings, strict=True))
    return replace(case, digest=content.hexdigest(), scans=scans)


def findings_of(case: Case) -> list[tuple[Scan, Finding]]:
    return [(scan, nodule) for scan in case.scans for nodule in scan.nodules if isinstance(nodule, Finding)]


def surest(case: Case) -> tuple[Scan, Finding]:
    return max(findings_of(case), key=lambda pair: pair[1].confidence)


def surest_only(case: Case) -> Case:
    """Without the second and further findings of each scan."""
    if all(len(scan.nodules) < 2 for scan in case.scans):
        return case
    scans = tuple(replace(scan, nodules=scan.nodules[:1]) for scan in case.scans)
    return replace(case, digest=f"{case.digest}/surest", scans=scans)


def never_empty(cases: Sequence[Case]) -> list[Case]:
    """For training: where nothing is found, the whole scan stands in.

    Leaving such cases out could take a site below its minimum, and its total with others down to one site's.
    """

    def whole(case: Case) -> Case:
        sizes = (scan.pixels.shape for scan in case.scans)
        return with_findings(case, tuple((Finding((0, 0, w, h)),) for h, w in sizes))

    return [case if findings_of(case) else whole(case) for case in cases]
