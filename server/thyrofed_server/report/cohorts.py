"""Who was in the study: the flow of cases, and the cohort table."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from thyrofed.evaluation.records import Count, Flow, Trait
from thyrofed.sections import Cell
from thyrofed.subgroups import level_order, parse
from thyrofed_server.report import wording as say
from thyrofed_server.report.tables import NOTHING, Table
from thyrofed_server.report.trials import numbers_in_order
from thyrofed_server.results import Results

CAUSES = {
    "listing": "Faulty row, or left out by the site",
    "unreadable": "Image unreadable or of the wrong kind",
    "duplicate": "Duplicate across splits",
    "unlabelled": "No label",
    "unsuitable": "Not usable by the method",
    "other": "Other causes",
}
PARTS = {
    "train": "Training",
    "validation": "Validation",
    "development": "Training or validation",
    "test": "Test",
    "undivided": "Split not given",
    "external": "Held out",
}


@dataclass(frozen=True)
class Diagram:
    """The flow over all centers. Each box is a few lines, of which the first is its title."""

    title: str
    listed: Sequence[str]
    excluded: Sequence[str]
    included: Sequence[str]
    parts: Sequence[Sequence[str]]


def _flows(results: Results) -> list[Flow]:
    return sorted(results.flows, key=lambda flow: numbers_in_order(flow.site))


def _parts(results: Results, flow: Flow) -> dict[str, Count]:
    if any(site.name == flow.site and site.held_out for site in results.sites):
        return {"external": flow.included}
    return {str(name): part for name, part in flow.parts.items()} or {"undivided": flow.included}


def _excluded(flows: Sequence[Flow]) -> dict[str, int]:
    cases = sum((Counter[str](dict(flow.excluded.items())) for flow in flows), Counter[str]())
    return {cause: cases[cause] for cause in CAUSES if cases[cause]}


def _listed(flows: Sequence[Flow]) -> str:
    cases = sum(flow.included.cases for flow in flows) + sum(_excluded(flows).values())
    return f"{'>' * any(flow.few_more_excluded for flow in flows)}{cases:,}"


def _total(counts: Sequence[Count]) -> Count:
    return Count(**{key: sum(getattr(count, key) for count in counts) for key in Count.model_fields})


def _by_part(results: Results, flows: Sequence[Flow]) -> dict[str, Count]:
    own = [_parts(results, flow) for flow in flows]
    found = {name: [parts[name] for parts in own if name in parts] for name in PARTS}
    return {name: _total(counts) for name, counts in found.items() if counts}


def _groups(results: Results) -> list[tuple[str, list[Flow]]]:
    flows = _flows(results)
    return [*((flow.site, [flow]) for flow in flows), *([("All sites", flows)] if len(flows) > 1 else [])]


def flow_table(results: Results) -> Table:
    causes, parts = _excluded(results.flows), _by_part(results, results.flows)
    rows: list[tuple[Cell, ...]] = []
    for name, flows in _groups(results):
        excluded, own = _excluded(flows), _by_part(results, flows)
        unknown = NOTHING if any(flow.few_more_excluded or "other" in flow.excluded for flow in flows) else 0
        rows.append(
            (
                name,
                _listed(flows),
                *(excluded.get(cause, unknown) for cause in causes),
                sum(flow.included.cases for flow in flows),
                *(own[part].cases if part in own else NOTHING for part in parts),
            )
        )
    left_out = (f"Excluded: {CAUSES[cause].lower()}" for cause in causes)
    return Table(
        title=f"Flow of {results.unit} by center",
        columns=("Site", "Listed", *left_out, "Included", *(PARTS[part] for part in parts)),
        rows=tuple(rows),
        totals=len(results.flows) > 1,
    )


def flow_diagram(results: Results) -> Diagram:
    flows, unit = results.flows, results.unit
    excluded, included = _excluded(flows), _total([flow.included for flow in flows])
    few = sum(flow.few_more_excluded for flow in flows)
    causes = [f"{CAUSES[cause]}: {cases:,}" for cause, cases in excluded.items()]
    causes += [f"Too few to count, at {say.counted(few, 'center')}"] if few else []
    parts = _by_part(results, flows)
    if "development" in parts:
        joined = [parts.pop(name) for name in ("train", "validation", "development") if name in parts]
        parts = {"development": _total(joined)} | parts

    def box(title: str, count: Count) -> list[str]:
        return [
            title,
            f"{count.cases:,} {unit}",
            f"{count.patients:,} patients",
            f"{count.positives:,} positive",
        ]

    return Diagram(
        f"Flow of {unit}",
        [f"Listed at {say.counted(len(flows), 'center')}", f"{_listed(flows)} {unit}"],
        ["Excluded", *(causes or ["None"])],
        ["Included", ", ".join(box("", included)[1:])],
        [
            box(PARTS[name].replace("Training or validation", "Development"), part)
            for name, part in parts.items()
        ],
    )


def cohort_table(results: Results) -> Table:
    groups = _groups(results)
    groups = [groups[-1], *groups[:-1]]
    counts = [_total([flow.included for flow in flows]) for _, flows in groups]
    rows: list[tuple[Cell, ...]] = [
        ("Patients", *(count.patients for count in counts)),
        (results.unit.capitalize(), *(count.cases for count in counts)),
        (f"Labelled “{results.study.target}”", *(_share(count.positives, count.cases) for count in counts)),
    ]
    for column, _ in map(parse, results.study.subgroups):
        traits = [trait for trait in results.traits if trait.column == column]
        own = [[t for t in traits if any(t.site == flow.site for flow in flows)] for _, flows in groups]
        if any(trait.level is None for trait in traits):
            rows.append(
                (f"{column}, mean (SD)", *(_mean([t for t in each if t.level is None]) for each in own))
            )
        for level in sorted({trait.level for trait in traits if trait.level}, key=level_order):
            cases = [sum(trait.cases for trait in each if trait.level == level) for each in own]
            cells = (_share(n, count.cases) if n else NOTHING for n, count in zip(cases, counts, strict=True))
            rows.append((f"{column}: {level}", *cells))
        rest = [count.cases - sum(t.cases for t in each) for count, each in zip(counts, own, strict=True)]
        if any(rest):
            cells = (_share(n, count.cases) for n, count in zip(rest, counts, strict=True))
            rows.append((f"{column}: missing or withheld", *cells))
    return Table(
        title="The included patients",
        columns=("", *(name for name, _ in groups)),
        rows=tuple(rows),
        folds_at=7,
    )


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({say.percent(part / whole)})"


def _mean(traits: Sequence[Trait]) -> str:
    """Exactly that of all their cases together."""
    cases = sum(trait.cases for trait in traits)
    if cases < 2:
        return NOTHING
    mean = sum(trait.cases * (trait.mean or 0) for trait in traits) / cases
    squares = sum((t.cases - 1) * (t.sd or 0) ** 2 + t.cases * ((t.mean or 0) - mean) ** 2 for t in traits)
    sd = math.sqrt(squares / (cases - 1))
    return f"{say.cell(mean, [mean, sd])} ({say.cell(sd, [mean, sd])})"
