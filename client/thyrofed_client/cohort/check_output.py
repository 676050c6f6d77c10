"""`site check` for people: a summary in the terminal, and a page with pictures that stays at the site."""

import base64
import hashlib
import io
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from rich.console import Console
from rich.table import Table
from rich.text import Text

from thyrofed import __version__
from thyrofed.cases import Modality
from thyrofed.files import write_atomically
from thyrofed.terminal import printable
from thyrofed_client.cohort.check import conflicting_columns
from thyrofed_client.cohort.imaging import Facts
from thyrofed_client.cohort.survey import Survey

MAX_PAGE_PIXELS = 90_000_000  # about 20 MB of page
MAX_DUPLICATES = 300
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
        for sentence in own.get("summary", ()):
            console.print(printable(sentence))
        if "duplicates" in own:
            console.print(
                f"{len(own['duplicates'])} images are stored more than once, "
                f"{len(own['conflicts'])} of them with conflicting labels."
            )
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
        console.print(printable(f"  {', '.join(names[:3])}{more}: {cause} {remedy}"))
    if hidden := sum(map(len, list(by_cause.values())[_CAUSES_PRINTED:])):
        console.print(f"  {hidden} more are on the page.")


def write_page(facts: Facts, surveys: Mapping[Modality, Survey], path: Path) -> None:
    """Its thumbnails take most of a second check's time, so a page that is still true is left as it is."""
    shown = [
        __version__,
        facts,
        *(
            [case.digest, survey.contents.entries[place].name]
            for survey in surveys.values()
            for place, case in survey.cases.items()
        ),
    ]
    stamp = f"<!-- {hashlib.sha256(json.dumps(shown).encode()).hexdigest()} -->".encode()
    if not (path.is_file() and path.read_bytes().endswith(stamp)):
        write_atomically(path, _page(facts, surveys) + stamp, private=True)


def _page(facts: Facts, surveys: Mapping[Modality, Survey]) -> bytes:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("check.html").read_text("utf-8"))
    pictures = {name: _pictures(survey, list(facts[name]["labels"])) for name, survey in surveys.items()}
    return template.render(facts=facts, modalities=pictures).encode(errors="replace")


def _pictures(survey: Survey, columns: Sequence[str]) -> Facts | None:
    contents, imaging = survey.contents, survey.contents.imaging
    if not imaging:
        return None

    @cache
    def card(place: int) -> Facts:
        entry, case = contents.entries[place], survey.cases.get(place)
        pictures, own_tags = imaging.card(entry, contents.images[place])
        thumbnails = []
        for picture in pictures:
            content = io.BytesIO()
            picture.save(content, "JPEG", quality=70, subsampling=0)
            thumbnails.append(base64.b64encode(content.getvalue()).decode())
        labels = entry.labels
        tags: list[str] = [case.split if case else "excluded"]
        tags += [
            f"{column}: {'yes' if labels[column] else 'no'}" for column in columns[:3] if column in labels
        ]
        shown = {"thumbnails": thumbnails, "width": max(180, *(picture.width for picture in pictures))}
        return {"name": entry.name, "patient": entry.patient, "tags": tags + own_tags, **shown}

    places = list(survey.cases)
    step = math.ceil(len(places) * card(places[0])["width"] * 160 / MAX_PAGE_PIXELS) if places else 1
    groups = [(conflicting_columns(survey, group, columns), group) for group in contents.duplicates]
    groups.sort(key=lambda item: not item[0])
    return {
        "title": imaging.title,
        "about": imaging.gallery,
        "gallery": [card(place) for place in places[::step]],
        "duplicates": [
            {"conflicts": conflicts, "size": len(group), "cards": [card(place) for place in group[:12]]}
            for conflicts, group in groups[:MAX_DUPLICATES]
        ],
    }
