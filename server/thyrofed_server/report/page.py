"""report.html: one file, with no script and nothing fetched from elsewhere."""

import unicodedata
from dataclasses import dataclass
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from thyrofed.sections import Section
from thyrofed_server.progress import duration
from thyrofed_server.report import (
    charts,
    cohorts,
    findings,
    forests,
    gains,
    methods,
    model_card,
    tables,
    wording,
)
from thyrofed_server.report.trials import centers, trials
from thyrofed_server.results import Results

Shown = charts.Chart | forests.Forest | cohorts.Diagram | Section


@dataclass(frozen=True)
class Exhibit:
    shown: Shown
    name: str
    folder: str


@cache
def environment(*packages: str) -> Environment:
    """The report's templates, after those of other `packages`."""
    found = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "thyrofed_server.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    modules = (charts, cohorts, findings, forests, gains, methods, model_card, tables)
    found.globals |= {module.__name__.rpartition(".")[2]: module for module in modules} | {"say": wording}
    found.filters |= {"percent": wording.percent, "duration": duration, "width_px": _width_px}
    return found


def render_page(results: Results, exhibits: list[Exhibit] | None = None) -> str:
    """Adds each figure and table that it shows to `exhibits`."""

    def keep(shown: Shown, prefix: str = "", folder: str = "") -> Shown:
        if exhibits is not None:
            exhibits.append(Exhibit(shown, f"{prefix}: {shown.title}" if prefix else shown.title, folder))
        return shown

    tried = trials(results)
    return (
        environment()
        .get_template("report.html")
        .render(
            results=results,
            trials=tried,
            centers=centers(tried),
            rotating=results.rotating,
            colours=charts.site_colours(results),
            keep=keep,
        )
    )


def _width_px(text: str) -> float:
    """Enough for it at 12 pixels, since nothing here can measure a font."""
    return sum(13 if unicodedata.east_asian_width(c) in "WF" else 9.5 if c.isupper() else 6.8 for c in text)
