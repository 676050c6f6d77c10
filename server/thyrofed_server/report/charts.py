"""The geometry of the report's charts. The templates turn it into SVG, and escape every name in it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from thyrofed.evaluation.records import Curves, Evaluation
from thyrofed_server.report.trials import Center, Trial
from thyrofed_server.results import Results, RoundRecord

Point = tuple[float, float]

INK, SLATE, GREY = "#16242f", "#566572", "#9aa7b1"
# Okabe and Ito's colours, which people with the common colour blindnesses can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[float]
    names: Sequence[str] = ()  # in place of the ticks' numbers

    @property
    def marks(self) -> list[tuple[float, str]]:
        names = self.names or [f"{tick:zg}".replace("-", "−") for tick in self.ticks]
        return list(zip(self.ticks, names, strict=True))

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
    dashed: bool = False
    bars: Sequence[tuple[float, float, float]] = ()  # x, and the lowest and highest y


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


def axis(label: str, values: Sequence[float], *, least_step: float = 1e-3, most: int = 5) -> Axis:
    """Round ticks that take in all the values, in about `most` steps or fewer."""
    low, high = min(values), max(values)
    wanted = max((high - low) / most, least_step, abs(high) / 1000)
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= wanted * 0.999)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return Axis(label, [round(index * step, 9) for index in range(first, last + 1)])


def site_colours(results: Results) -> dict[str, str]:
    """Empty where the sites are too many to tell apart by colour."""
    names = [site.name for site in results.sites]
    return dict(zip(names, COLOURS, strict=False)) if len(names) <= len(COLOURS) else {}


@dataclass(frozen=True)
class Series:
    style: Line  # without points
    row: Evaluation
    curves: Curves

    def line(self, points: Sequence[Point], dots: Sequence[Point]) -> Line:
        return replace(self.style, points=points, dots=dots if self.style.main else ())


def _style(site: str, colours: dict[str, str]) -> Line:
    return Line(site if colours else "Each site", (), colours.get(site, GREY))


def of_trial(trial: Trial, colours: dict[str, str]) -> list[Series]:
    *sites, last = trial.rows
    styles = [*(_style(row.site, colours) for row in sites), Line(trial.name_of(last), (), INK, main=True)]
    pairs = zip(styles, trial.rows, strict=True)
    return [Series(style, row, trial.curves[row.site]) for style, row in pairs if row.site in trial.curves]


def of_centers(centers: Sequence[Center], colours: dict[str, str]) -> list[Series]:
    return [
        Series(replace(_style(each.row.site, colours), main=bool(colours)), each.row, each.curves)
        for each in centers
    ]


def roc_chart(series: Sequence[Series]) -> Chart | None:
    lines = [
        each.line(each.curves.roc, [(1 - each.row.specificity, each.row.sensitivity)])
        for each in series
        if each.row.sensitivity is not None and each.row.specificity is not None
        # Too few patients for two bins give the diagonal, whatever their AUC.
        if len(each.curves.roc) > 2 or each.row.auc == 0.5
    ]
    x, y = axis("1 − specificity", [0, 1]), axis("Sensitivity", [0, 1])
    return Chart("ROC curve", x, y, lines, diagonal=True) if lines else None


def calibration_chart(series: Sequence[Series]) -> Chart | None:
    lines = []
    for each in series:
        points = [(part.predicted, part.observed) for part in each.curves.calibration]
        lines.append(each.line(points, points))
    x, y = axis("Predicted probability", [0, 1]), axis("Share that was positive", [0, 1])
    return Chart("Calibration", x, y, lines, diagonal=True) if lines else None


def decision_charts(centers: Sequence[Center]) -> list[Chart]:
    found = []
    for center in centers:
        if points := center.curves.net_benefit:
            share = (center.row.positives or 0) / center.row.cases
            everyone = [(t, share - (1 - share) * t / (1 - t)) for t in (0, *(t for t, _ in points))]
            lines = [
                Line("Treat none", [(0, 0), (1, 0)], GREY),
                Line("Treat all", everyone, COLOURS[1], dashed=True),
                Line("Follow the model", points, INK, main=True),
            ]
            x, y = axis("Threshold probability", [0, 1]), axis("Net benefit", [-share / 20, share])
            found.append(Chart(center.label, x, y, lines))
    return found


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
        stretch = 1 if arm == "federated" else _rounds_in_a_pass(arms["federated"])
        if points := [(record.round * stretch, getattr(record, figure)) for record in records]:
            label, colour = styles.get(arm, ("Each site alone", GREY))
            kept = [point for point, record in zip(points, records, strict=True) if record.kept]
            lines.append(Line(label, points, colour, main=arm == "federated", dots=kept))
    if not lines:
        return None
    rounds, values = zip(*(point for line in lines for point in line.points), strict=True)
    return Chart(title, axis("Round", rounds, least_step=1), axis(title, values), lines)


def _rounds_in_a_pass(federated: Sequence[RoundRecord]) -> int:
    """Where a pass is cut into rounds, each pass is validated. An arm that trains alone takes it in one."""
    return math.gcd(*(record.round for record in federated[:-1] if record.validation is not None)) or 1


def _attendance(records: Sequence[RoundRecord]) -> list[Attendance]:
    found = []
    for site in sorted({site for record in records for site in (*record.sites, *record.absent)}):
        took_part, runs, start = [site in record.sites for record in records], [], 0
        for present, run in groupby(took_part):
            runs.append((start, len(list(run)), present))
            start += runs[-1][1]
        found.append(Attendance(site, sum(took_part), runs))
    return found
