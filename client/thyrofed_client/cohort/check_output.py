"""`site check` for people: a summary in the terminal, and a page with pictures that stays at the site."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from rich.console import Console
from rich.table import Table
from rich.text import Text

from thyrofed.cases import Modality
from thyrofed_client.cohort.check import Facts, conflicting_columns
from thyrofed_client.cohort.survey import Survey

MAX_THUMBNAILS = 3000  # about 20 MB of page
_THUMBNAIL_PX = 176
_CAUSES_PRINTED = 8


def print_summary(facts: Facts, modalities: Sequence[Modality]) -> None:
    # Cells and file names are users' text, and must not be read as markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for modality in modalities:
        own = facts[modality]
        console.print(
            f"{facts['name']}, {modality}: {own['cases']} cases of {own['patients']} patients", style="bold"
        )
        rows = {**own["splits"], "all": own}
        table = Table("", *rows, box=None)
        for column in table.columns[1:]:
            column.justify = "right"
        for key in ("patients", "cases"):
            table.add_row(key, *(str(counts[key]) for counts in rows.values()))
        for name, answers in own["labels"].items():
            for answer in ["yes", "no"] + ["unknown"] * bool(answers["unknown"]):
                table.add_row(
                    Text(f"{name}: {answer}"), *(str(c["labels"][name][answer]) for c in rows.values())
                )
        console.print(table)
        if modality == "ultrasound":
            console.print(
                f"{own['annotated']} annotated, {own['with_scale']} with millimetres. "
                f"{len(own['duplicates'])} frames are stored more than once, "
                f"{len(own['conflicts'])} of them with conflicting labels."
            )
            for name, marked in own["marks"].items():
                yes, no = (f"{marked[answer]} of {own['labels'][name][answer]} {answer}" for answer in marked)
                console.print(f"Calipers or drawing, by {name}: {yes}, {no}.")
        _print_findings(console, "Excluded", own["excluded"])
        _print_findings(console, "Warnings", own["warnings"])
        if study := own.get("study"):
            console.print(f"The study {study['name']} can use {study['usable']} cases.", style="bold")
            _print_findings(console, "Not used by it", study["unusable"])
            _print_findings(console, "In its way", study["errors"])
    _print_findings(console, "In the site file", facts["warnings"])


def _print_findings(console: Console, title: str, findings: Sequence[Mapping[str, str]]) -> None:
    if not findings:
        return
    console.print(f"{title} ({len(findings)}):", style="bold yellow")
    by_cause = defaultdict(list)
    for finding in findings:
        by_cause[finding["cause"], finding["remedy"]].append(finding["case"])
    for (cause, remedy), names in list(by_cause.items())[:_CAUSES_PRINTED]:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        console.print(_printable(f"  {', '.join(names[:3])}{more}: {cause} {remedy}"))
    if hidden := sum(map(len, list(by_cause.values())[_CAUSES_PRINTED:])):
        console.print(f"  {hidden} more are on the page.")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def page(facts: Facts, surveys: Mapping[Modality, Survey]) -> bytes:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("check.html").read_text("utf-8"))
    pictures = (
        _pictures(surveys["ultrasound"], list(facts["ultrasound"]["labels"]))
        if "ultrasound" in surveys
        else None
    )
    return template.render(facts=facts, modalities=list(surveys), pictures=pictures).encode(errors="replace")


def _pictures(survey: Survey, columns: Sequence[str]) -> Facts:
    from thyrofed.readers.inspection import with_nodules

    contents = survey.contents

    @cache
    def card(place: int) -> Facts:
        entry, image, case = contents.entries[place], contents.images[place], survey.cases.get(place)
        thumbnails = []
        for scan in image.scans[: image.panes]:
            content = io.BytesIO()
            with_nodules(scan, _THUMBNAIL_PX).save(content, "JPEG", quality=70, subsampling=0)
            thumbnails.append(base64.b64encode(content.getvalue()).decode())
        labels = entry.labels
        tags: list[str] = [case.split if case else "excluded"]
        tags += [
            f"{column}: {'yes' if labels[column] else 'no'}" for column in columns[:3] if column in labels
        ]
        tags += ["marks"] * image.marked + ["loop"] * (len(image.scans) > image.panes)
        return {"name": entry.name, "patient": entry.patient, "thumbnails": thumbnails, "tags": tags}

    places = list(survey.cases)
    step = -(-len(places) // MAX_THUMBNAILS) or 1
    groups = [(conflicting_columns(survey, group, columns), group) for group in contents.duplicates]
    groups.sort(key=lambda item: not item[0])
    return {
        "gallery": [card(place) for place in places[::step]],
        "duplicates": [
            {"conflicts": conflicts, "size": len(group), "cards": [card(place) for place in group[:12]]}
            for conflicts, group in groups[: MAX_THUMBNAILS // 10]
        ],
    }
