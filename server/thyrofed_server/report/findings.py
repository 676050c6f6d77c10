"""The result in a sentence, and the alarms that a reader must see before trusting it."""

from collections.abc import Iterator, Sequence

from thyrofed.evaluation.records import ALL, Evaluation
from thyrofed.evaluation.validation import FALLBACK_THRESHOLD
from thyrofed_server.report.trials import Trial
from thyrofed_server.report.wording import decimal, listed, p_value, percent, with_interval
from thyrofed_server.results import Results

NEARLY_CONSTANT = 0.05  # of each class gets the other answer
POOLING_GAIN = 0.05  # of AUC, over that within sites
SIGNIFICANT = 0.05
FEW_BINS = 8


def headline(results: Results, trials: Sequence[Trial]) -> list[str]:
    """The result, then what qualifies it."""
    external = [trial for trial in trials if trial.cohort == "external"]
    if len(external) > 1:
        return _rotations(external)
    if not trials:
        return ["No model was evaluated."]
    sentences = [_auc_sentence(trials[0], results.unit)]
    row = trials[0].pooled
    if row.sensitivity is not None and row.specificity is not None:
        sentences.append(
            f"It flagged {percent(row.sensitivity)} of the {results.unit} labelled “{results.study.target}”, "
            f"and cleared {percent(row.specificity)} of the others."
        )
    sentences += [_auc_sentence(trial, results.unit) for trial in trials[1:]]
    if not external:
        sentences.append("No site was held out, so this does not show how it does at another hospital.")
    return sentences


def _auc_sentence(trial: Trial, unit: str) -> str:
    row, names = trial.pooled, [site.site for site in trial.sites] or trial.omitted
    if trial.cohort == "external":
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
    rotating = len({trial.held_out for trial in trials}) > 1
    found = [
        f"{alarm} (Model trained without {trial.held_out}.)" if rotating else alarm
        for trial in trials
        for alarm in _alarms(trial, results)
    ]
    return list(dict.fromkeys([*found, *results.notes]))


def constant_answer(row: Evaluation) -> str | None:
    """The answer that a model gives to all or nearly all cases of both classes, if there is one."""
    if row.sensitivity is None or row.specificity is None:
        return None
    if max(row.sensitivity, 1 - row.specificity) <= NEARLY_CONSTANT:
        return "negative"
    return "positive" if max(1 - row.sensitivity, row.specificity) <= NEARLY_CONSTANT else None


def _alarms(trial: Trial, results: Results) -> Iterator[str]:
    row, unit = trial.pooled, results.unit
    patients = "held-out patients" if trial.cohort == "external" else "test patients"
    for answer in ("positive", "negative"):
        if constant := [each.site for each in trial.rows if constant_answer(each) == answer]:
            where = "all sites together" if ALL in constant else listed(constant)
            yield (
                f"Constant prediction: on the {patients} of {where}, the model calls all or nearly all "
                f"{unit} {answer}. Its predictions are of no use there, whatever their accuracy."
            )
    if row.auc_ci and row.auc_ci[0] <= 0.5:
        yield f"On {patients} the model is not shown to beat chance: its AUC may be 0.5 or less."
    if len(trial.sites) > 1 and row.auc is not None and len(trial.curves[ALL].roc) - 1 < FEW_BINS:
        yield (
            f"The pooled AUC on {patients} is coarse. The sites' minimum counts allow only a few ranges of "
            "scores, within which cases count as tied, and that tends to pull it towards 0.5."
        )
    spread = trial.heterogeneity
    if spread and row.auc is not None and row.auc - spread.within_site_auc > POOLING_GAIN:
        yield (
            f"The pooled AUC on {patients} ({decimal(row.auc)}) is well above the AUC within sites "
            f"({decimal(spread.within_site_auc)}). The model gains from recognising the hospital, which is "
            "no help to any one of them: read the sites' own figures."
        )
    for contest in trial.at_home:
        test = contest.test
        if test.z is not None and test.p is not None and test.z < 0 and test.p < SIGNIFICANT:
            yield (
                f"At {test.site}, the site's own model beat the federated one: AUC "
                f"{decimal(contest.theirs.auc)} against {decimal(contest.ours.auc)} (p {p_value(test.p)})."
            )
    if row.threshold == FALLBACK_THRESHOLD and not results.threshold_rule:
        yield (
            f"The threshold is the default, {FALLBACK_THRESHOLD}. None could be chosen on validation "
            "patients: they were too few, of one class, or ranked no better than by chance."
        )
    if trial.omitted:
        yield f"No figures from {listed(trial.omitted)}: too few {patients} to answer, or not reachable."
