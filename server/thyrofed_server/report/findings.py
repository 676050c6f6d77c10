"""The result in a sentence, and the alarms that a reader must see before trusting it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from thyrofed.evaluation.records import ALL, Evaluation
from thyrofed.evaluation.validation import FALLBACK_THRESHOLD
from thyrofed_server.report.trials import Trial
from thyrofed_server.report.wording import decimal, listed, p_value, percent, span, with_interval
from thyrofed_server.results import Results

NEARLY_CONSTANT = 0.05  # of each class gets the other answer
POOLING_GAIN = 0.05  # of AUC, over that within sites
SIGNIFICANT = 0.05
FEW_BINS = 8
SPELLED_OUT = 2  # alarms of one kind, where the rotations raise many


def headline(results: Results, trials: Sequence[Trial]) -> list[str]:
    """The result, then what qualifies it."""
    external = [trial for trial in trials if trial.cohort == "external"]
    if len(external) > 1:
        return [*_rotations(external), *over_centers(results)]
    if not trials:
        return ["No model was evaluated."]
    sentences = [auc_sentence(trials[0], results)]
    row = trials[0].pooled
    if row.sensitivity is not None and row.specificity is not None:
        sentences.append(
            f"It flagged {percent(row.sensitivity)} of the {results.unit} labelled “{results.study.target}”, "
            f"and cleared {percent(row.specificity)} of the others."
        )
    sentences += [*over_centers(results), *(auc_sentence(trial, results) for trial in trials[1:])]
    if not external:
        sentences.append("No site was held out, so this does not show how it does at another hospital.")
    return sentences


def over_centers(results: Results) -> Iterator[str]:
    if summary := results.summary("auc"):
        yield (
            f"By random effects over {summary.centers} held-out centers, the AUC is "
            f"{with_interval(summary.estimate, summary.ci, '95% CI ')}, with I² {percent(summary.i_squared)}."
        )
        if summary.prediction:
            yield f"At a new center, expect {span(summary.prediction)} (95% prediction interval)."


def auc_sentence(trial: Trial, results: Results) -> str:
    row, names, unit = trial.pooled, [site.site for site in trial.sites] or trial.omitted, results.unit
    if trial.cohort == "external" and results.study.model and results.study.model.trained.keys() & set(names):
        where = f"At {listed(names)}, on patients who took no part in training,"
    elif trial.cohort == "external":
        where = f"At {listed(names)}, which took no part in training,"
    else:
        where = f"On test patients of {names[0] if len(names) == 1 else f'{len(names)} training sites'},"
    if row.auc is None:
        cause = (
            "too few patients could be evaluated" if row.positives is None else f"all {unit} are of one class"
        )
        return f"{where} the model's AUC is undefined: {cause}."
    return (
        f"{where} the model reached an AUC of {with_interval(row.auc, row.auc_ci, '95% CI ')} "
        f"on {row.cases:,} {unit} of {row.patients:,} patients."
    )


def _rotations(external: Sequence[Trial]) -> list[str]:
    design = f"Each of {len(external)} sites was held out in turn, and judged a model trained on the others."
    aucs = sorted((trial.pooled.auc, trial.held_out) for trial in external if trial.pooled.auc is not None)
    if not aucs:
        return ["No held-out site has a defined AUC.", design]
    low, high = (f"{decimal(auc)} at {site}" for auc, site in (aucs[0], aucs[-1]))
    reach = f"ranged from {low} to {high}" if len(aucs) > 1 else f"was {low}"
    undefined = [str(trial.held_out) for trial in external if trial.pooled.auc is None]
    rest = [f"It is undefined at {listed(undefined)}."] if undefined else []
    return [f"At sites that took no part in training, the AUC {reach}.", design, *rest]


def alarms(results: Results, trials: Sequence[Trial]) -> list[str]:
    found, rotations = [], len({trial.held_out for trial in trials})
    for cohort, check in product(("external", "internal"), _CHECKS):
        raised = defaultdict(list)
        for trial in (trial for trial in trials if trial.cohort == cohort):
            for alarm in check(trial, results):
                raised[alarm].append(str(trial.held_out))
        found += _of_rotations(raised, rotations) if rotations > 1 else list(raised)
    return list(dict.fromkeys([*found, *results.notes]))


def _of_rotations(raised: dict[str, list[str]], rotations: int) -> list[str]:
    """Alarms of one kind, each with the rotations that raised it."""

    def where(names: Sequence[str]) -> str:
        names = list(dict.fromkeys(names))
        if len(names) == rotations:
            return "in every rotation"
        return (
            f"in {len(names)} of {rotations} rotations"
            if len(names) > 6
            else f"when trained without {listed(names)}"
        )

    texts = list(raised)
    found = [f"{text} (Seen {where(raised[text])}.)" for text in texts[:SPELLED_OUT]]
    if rest := [name for text in texts[SPELLED_OUT:] for name in raised[text]]:
        found[-1] += f" The rotations below have {len(texts) - SPELLED_OUT} more like it, {where(rest)}."
    return found


def constant_answer(row: Evaluation) -> str | None:
    """The answer that a model gives to all or nearly all cases of both classes, if there is one."""
    if row.sensitivity is None or row.specificity is None:
        return None
    if max(row.sensitivity, 1 - row.specificity) <= NEARLY_CONSTANT:
        return "negative"
    return "positive" if max(1 - row.sensitivity, row.specificity) <= NEARLY_CONSTANT else None


def _patients(trial: Trial) -> str:
    return "held-out patients" if trial.cohort == "external" else "test patients"


def _constant(trial: Trial, results: Results) -> Iterator[str]:
    for answer in ("positive", "negative"):
        if constant := [each.site for each in trial.rows if constant_answer(each) == answer]:
            where = "all sites together" if ALL in constant else listed(constant)
            yield (
                f"Constant prediction: on the {_patients(trial)} of {where}, the model calls all or nearly "
                f"all {results.unit} {answer}. Its predictions are of no use there, whatever their accuracy."
            )


def _chance(trial: Trial, results: Results) -> Iterator[str]:
    if trial.pooled.auc_ci and trial.pooled.auc_ci[0] <= 0.5:
        yield f"On {_patients(trial)} the model is not shown to beat chance: its AUC may be 0.5 or less."


def _coarse(trial: Trial, results: Results) -> Iterator[str]:
    if len(trial.sites) > 1 and trial.pooled.auc is not None and len(trial.curves[ALL].roc) - 1 < FEW_BINS:
        yield (
            f"The pooled AUC on {_patients(trial)} is coarse. The sites' minimum counts allow only a few "
            "ranges of scores, within which cases count as tied, and that tends to pull it towards 0.5."
        )


def _recognises_the_site(trial: Trial, results: Results) -> Iterator[str]:
    auc, spread = trial.pooled.auc, trial.heterogeneity
    if spread and auc is not None and auc - spread.within_site_auc > POOLING_GAIN:
        mostly = auc - spread.within_site_auc > spread.within_site_auc - 0.5
        yield (
            f"The pooled AUC on {_patients(trial)} ({decimal(auc)}) is well above the AUC within sites "
            f"({decimal(spread.within_site_auc)}). The model gains {'mostly ' * mostly}from recognising the "
            "hospital, which is no help to any one of them: read the sites' own figures."
        )


def _beaten_at_home(trial: Trial, results: Results) -> Iterator[str]:
    for contest in trial.at_home:
        test = contest.test
        if test.z is not None and test.p is not None and test.z < 0 and test.p < SIGNIFICANT:
            yield (
                f"At {test.site}, the site's own model beat the federated one: AUC "
                f"{decimal(contest.theirs.auc)} against {decimal(contest.ours.auc)} (p {p_value(test.p)})."
            )


def _default_threshold(trial: Trial, results: Results) -> Iterator[str]:
    if trial.pooled.threshold == FALLBACK_THRESHOLD and not results.threshold_rule:
        yield (
            f"The threshold is the default, {FALLBACK_THRESHOLD}. None could be chosen on validation "
            "patients: they were too few, of one class, or ranked no better than by chance."
        )


def _silent(trial: Trial, results: Results) -> Iterator[str]:
    if trial.omitted:
        sites = listed(trial.omitted)
        yield f"No figures from {sites}: too few labelled {_patients(trial)} to answer, or not reachable."


_CHECKS = (_constant, _chance, _coarse, _recognises_the_site, _beaten_at_home, _default_threshold, _silent)
