"""Whether federating helps: against pooled data, and against each site alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from thyrofed.evaluation.records import ALL, Evaluation
from thyrofed.sections import Cell
from thyrofed.stats.normal import Z, two_sided_p
from thyrofed_server.report import wording as say
from thyrofed_server.report.charts import INK
from thyrofed_server.report.findings import SIGNIFICANT
from thyrofed_server.report.forests import Forest, Row, of_differences, summary_rows
from thyrofed_server.report.tables import NOTHING, Table
from thyrofed_server.report.trials import Contest, Trial, numbers_in_order
from thyrofed_server.results import Results


def against_pooled(results: Results, external: Sequence[Trial], colours: Mapping[str, str]) -> Forest | None:
    rows = [
        Row(
            (str(trial.held_out), say.decimal(contest.ours.auc), say.decimal(contest.theirs.auc)),
            contest.test.difference,
            contest.test.difference_ci,
            colours.get(str(trial.held_out), INK),
            more=(say.p_value(contest.test.p),),
        )
        for trial in external
        for contest in trial.rivals
        if contest.theirs.arm == "pooled" and contest.test.difference is not None
    ]
    title, columns = "Federated minus pooled data, at each held-out center", ("Site", "Federated", "Pooled")
    summary = summary_rows(results.summary("auc_minus_pooled"))[:1]
    return of_differences(title, columns, [*rows, *summary], ("p",)) if rows else None


def against_alone(external: Sequence[Trial]) -> Table | None:
    rows: list[tuple[Cell, ...]] = []
    for trial in external:
        contests = [each for each in trial.rivals if each.theirs.arm.startswith("local:")]
        if aucs := [each.theirs.auc for each in contests if each.theirs.auc is not None]:
            sure = [
                each.test.z or 0 for each in contests if each.test.p is not None and each.test.p < SIGNIFICANT
            ]
            wins, losses = sum(z > 0 for z in sure), sum(z < 0 for z in sure)
            figures = map(say.decimal, (trial.pooled.auc, fmean(aucs), max(aucs)))
            rows.append((str(trial.held_out), *figures, wins, len(aucs) - wins - losses, losses))
    columns = (
        "Site",
        "Federated",
        "Mean of the sites alone",
        "Best site alone",
        "Wins",
        "Undecided",
        "Losses",
    )
    title = "Federated against the other sites' own models, at each held-out center"
    return Table(title=title, columns=columns, rows=tuple(rows)) if rows else None


def gains(trials: Sequence[Trial], colours: Mapping[str, str]) -> Forest | None:
    """A site that trained in several rotations gets the mean of its gains."""
    by_site: dict[str, list[Contest]] = defaultdict(list)
    for contest in (contest for trial in trials for contest in trial.at_home):
        if contest.test.difference is not None:
            by_site[contest.ours.site].append(contest)
    rows = [_gain(by_site[site], colours.get(site, INK)) for site in sorted(by_site, key=numbers_in_order)]
    columns = ("Site", "Test patients", "Federated", "Alone")
    return of_differences("Each site's gain from joining", columns, rows, ("p",)) if rows else None


def _gain(contests: Sequence[Contest], colour: str) -> Row:
    ours, alone = fmean(each.ours.auc or 0 for each in contests), contests[0].theirs
    gain, interval, p = ours - (alone.auc or 0), contests[0].test.difference_ci, contests[0].test.p
    if len(contests) > 1:
        # The tests share their patients. However they correlate, a mean's error is at most the mean error.
        intervals = [each.test.difference_ci for each in contests if each.test.difference_ci]
        half = fmean(high - low for low, high in intervals) / 2 if len(intervals) == len(contests) else 0
        interval, p = ((gain - half, gain + half), two_sided_p(Z * gain / half)) if half else (None, None)
    cells = (alone.site, say.cell(alone.patients), say.decimal(ours), say.decimal(alone.auc))
    return Row(cells, gain, interval, colour, more=(say.p_value(p),))


def matrix(results: Results) -> Table | None:
    """A site's column counts all its patients if it was held out, and else its test patients.

    A model is never judged on patients who trained it, so in a held-out site's column its own model has
    the test patients only, and stands in brackets.
    """
    found: dict[tuple[str, str], Evaluation] = {}
    for row in sorted(results.evaluations, key=lambda row: row.cohort == "external"):
        if row.model == "final" and row.site != ALL:
            found[row.arm, row.site] = row
    arms = sorted({arm for arm, _ in found}, key=lambda arm: (":" not in arm, numbers_in_order(arm)))
    sites = sorted({site for _, site in found}, key=numbers_in_order)
    held_out = {row.site for row in found.values() if row.cohort == "external"}
    if not any(":" in arm for arm in arms):
        return None

    def auc(arm: str, site: str) -> float | None:
        row = found.get((arm, site))
        comparable = row and (row.cohort == "external" or site not in held_out or arm == f"local:{site}")
        return row.auc if row and comparable else None

    def text(arm: str, site: str) -> str:
        figure = say.decimal(auc(arm, site), digits=3 if len(sites) <= 10 else 2)
        bracketed = site in held_out and arm == f"local:{site}"
        return NOTHING if auc(arm, site) is None else f"({figure})" if bracketed else figure

    def shade(value: float | None) -> float | None:
        return None if value is None else max(0.0, 2 * value - 1)

    marked = set() if results.rotating else held_out
    return Table(
        title="AUC by where a model was trained and where it was tested",
        columns=("Trained at", *(f"{s} (held out)" if s in marked else s for s in sites)),
        rows=tuple((say.arm_name(arm), *(text(arm, site) for site in sites)) for arm in arms),
        shades=tuple((None, *(shade(auc(arm, site)) for site in sites)) for arm in arms),
        totals=sum(":" not in arm for arm in arms),
        folds_at=20,
    )
