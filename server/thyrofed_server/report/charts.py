"""The geometry of the report's charts. The templates turn it into SVG, and escape every name in it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from thyrofed.evaluation.records import Evaluation
from thyrofed_server.report.trials import Trial
from thyrofed_server.results import Results, RoundRecord

Point = tuple[float, float]

INK, GREY = "#16242f", "#9aa7b1"
# Okabe and Ito's colours, which people with the common colour blindnesses can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[float]

    def share(self, value: float) -> float:
        """How far along the axis the value lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Line:
    label: str
    points: Sequence[Point]
    colour: str
    main: bool = False
    dots: Sequence[Point] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    diagonal: bool = False

    @property
    def legend(self) -> dict[str, str]:
        return {line.label: line.colour for line in self.lines}


def axis(label: str, values: Sequence[float], *, least_step: float = 1e-3) -> Axis:
    """At most about six round ticks that take in all the values."""
    low, high = min(values), max(values)
    wanted = max((high - low) / 5, least_step, abs(high) / 1000)
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= wanted * 0.999)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return Axis(label, [round(index * step, 9) for index in range(first, last + 1)])


def forest_axis(rows: Sequence[Evaluation]) -> Axis:
    """From chance, or the lowest interval, to 1."""
    lowest = min([0.5, *(row.auc_ci[0] if row.auc_ci else row.auc for row in rows if row.auc is not None)])
    return axis("AUC", [lowest, 1])


def site_colours(results: Results) -> dict[str, str]:
    """Empty where the sites are too many to tell apart by colour."""
    names = [site.name for site in results.sites]
    return dict(zip(names, COLOURS, strict=False)) if len(names) <= len(COLOURS) else {}


def _line(
    row: Evaluation, trial: Trial, colours: dict[str, str], points: Sequence[Point], dots: Sequence[Point]
) -> Line:
    if row is trial.rows[-1]:
        return Line(trial.name_of(row), points, INK, main=True, dots=dots)
    return Line(row.site if colours else "Each site", points, colours.get(row.site, GREY))


def roc_chart(trial: Trial, colours: dict[str, str]) -> Chart | None:
    lines = [
        _line(row, trial, colours, trial.curves[row.site].roc, [(1 - row.specificity, row.sensitivity)])
        for row in trial.rows
        if row.sensitivity is not None and row.specificity is not None
        # Too few patients for two bins give the diagonal, whatever their AUC.
        if len(trial.curves[row.site].roc) > 2 or row.auc == 0.5
    ]
    x, y = axis("1 − specificity", [0, 1]), axis("Sensitivity", [0, 1])
    return Chart("ROC curve", x, y, lines, diagonal=True) if lines else None


def calibration_chart(trial: Trial, colours: dict[str, str]) -> Chart | None:
    lines = []
    for row in trial.rows:
        if row.site in trial.curves:
            points = [(each.predicted, each.observed) for each in trial.curves[row.site].calibration]
            lines.append(_line(row, trial, colours, points, points))
    x, y = axis("Predicted probability", [0, 1]), axis("Share that was positive", [0, 1])
    return Chart("Calibration", x, y, lines, diagonal=True) if lines else None


@dataclass(frozen=True)
class Attendance:
    site: str
    present: int
    runs: list[tuple[int, int, bool]]  # the first round's index, how many rounds, and whether it took part


@dataclass(frozen=True)
class Training:
    """One stage of one rotation, with the same stage of the arms that it is compared with."""

    held_out: str | None
    stage: str
    rounds: int
    kept: int | None
    charts: list[Chart]
    attendance: list[Attendance]


def trainings(rounds: Sequence[RoundRecord]) -> list[Training]:
    stages: dict[tuple[str | None, str], dict[str, list[RoundRecord]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for record in rounds:
        stages[record.held_out, record.stage][record.arm].append(record)
    found = []
    for (held_out, stage), arms in stages.items():
        if federated := arms.get("federated"):
            # A site trains alone only once, whoever is held out.
            alone = {f"local:{site}" for record in federated for site in record.sites}
            arms = arms | {arm: run for arm, run in stages.get((None, stage), {}).items() if arm in alone}
            charts = [
                _learning(arms, "loss", "Training loss"),
                _learning(arms, "validation", "Validation score"),
            ]
            kept = next((record.round for record in federated if record.kept), None)
            drawn = [chart for chart in charts if chart]
            found.append(Training(held_out, stage, len(federated), kept, drawn, _attendance(federated)))
    return found


def _learning(arms: dict[str, list[RoundRecord]], figure: str, title: str) -> Chart | None:
    styles = {"federated": ("Federated", INK), "pooled": ("Pooled data", "#7a4fb5")}
    lines = []
    for arm in sorted(arms, key=lambda arm: arm == "federated"):
        records = [record for record in arms[arm] if getattr(record, figure) is not None]
        if points := [(record.round, getattr(record, figure)) for record in records]:
            label, colour = styles.get(arm, ("Each site alone", GREY))
            kept = [point for point, record in zip(points, records, strict=True) if record.kept]
            lines.append(Line(label, points, colour, main=arm == "federated", dots=kept))
    if not lines:
        return None
    rounds, values = zip(*(point for line in lines for point in line.points), strict=True)
    return Chart(title, axis("Round", rounds, least_step=1), axis(title, values), lines)


def _attendance(records: Sequence[RoundRecord]) -> list[Attendance]:
    found = []
    for site in sorted({site for record in records for site in (*record.sites, *record.absent)}):
        took_part, runs, start = [site in record.sites for record in records], [], 0
        for present, run in groupby(took_part):
            runs.append((start, len(list(run)), present))
            start += runs[-1][1]
        found.append(Attendance(site, sum(took_part), runs))
    return found
