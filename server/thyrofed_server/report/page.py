"""report.html: one file, with no script and nothing fetched from elsewhere."""

from itertools import zip_longest

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from thyrofed.sections import Section
from thyrofed_server.report import charts, findings, wording
from thyrofed_server.report.trials import trials
from thyrofed_server.results import Results


def render_page(results: Results) -> str:
    environment = Environment(
        loader=PackageLoader("thyrofed_server.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "say": wording,
        "charts": charts,
        "findings": findings,
        "bar_lengths": _bar_lengths,
        "zip_longest": zip_longest,
    }
    environment.filters |= {"percent": wording.percent, "signed": wording.signed}
    tried = trials(results)
    return environment.get_template("report.html").render(
        results=results,
        trials=tried,
        rotating=len({trial.held_out for trial in tried}) > 1,
        colours=charts.site_colours(results),
        settings=yaml.safe_dump(results.study.model_dump(mode="json"), sort_keys=False, allow_unicode=True),
    )


def _bar_lengths(section: Section) -> list[float]:
    """For each row, the size of its value in the `bars` column as a share of the largest."""
    cells = [dict(zip(section.columns, row, strict=False)).get(section.bars or "") for row in section.rows]
    sizes = [abs(cell) if isinstance(cell, int | float) else 0 for cell in cells]
    largest = max(sizes, default=0) or 1
    return [size / largest for size in sizes]
