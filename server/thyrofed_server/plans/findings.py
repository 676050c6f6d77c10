"""A plan's outcome in sentences, the same on the page and in the terminal."""

from collections.abc import Iterator

from thyrofed.plan import shown
from thyrofed_server.plans.exhibits import contests, headlines, place_of, tuned, with_sd
from thyrofed_server.plans.results import FEDERATED, PlanResults, mean_of
from thyrofed_server.report import wording as say


def headline(results: PlanResults) -> str:
    ours = [row for row in headlines(results) if row.arm == FEDERATED]
    ours = [row for row in ours if row.cohort == ours[0].cohort]
    known = sorted((row for row in ours if row.auc), key=lambda row: mean_of(row.auc) or 0)
    if not known:
        return "No chosen setting has a test AUC."
    patients = "On test patients" if known[0].cohort == "internal" else "On patients held out of training"
    seeds = f" (mean ± SD over {len(results.seeds)} seeds)" if len(results.seeds) > 1 else ""
    if len(known) == 1:
        return f"{patients}, the federated model reached an AUC of {with_sd(known[0].auc)}{seeds}."
    low, high = (f"{with_sd(row.auc)} ({place_of(results, row)})" for row in (known[0], known[-1]))
    return f"{patients}, the federated model's AUC{seeds} ranged from {low} to {high}."


def choices(results: PlanResults) -> Iterator[str]:
    for title, (best, second, *others) in contests(results).items():
        if not (best.chosen and best.validation_auc):
            continue
        sentence = (
            f"Chosen on validation patients{f' ({title})' if title else ''}, of {len(others) + 2} settings: "
            f"{tuned(results, best.setting)}."
        )
        if second.validation_auc and second.validation_auc.max >= best.validation_auc.min:
            sentence += (
                " Its seeds overlap with those of the next best."
                if len(results.seeds) > 1
                else " It is a tie."
            )
        yield sentence


def privacy_warning(results: PlanResults) -> str:
    spent = [epsilon for run in results.runs if (epsilon := results.by_id[run.setting].epsilon)]
    if not spent:
        return ""
    plain = " The runs without privacy have no bound at all." if len(spent) < len(results.runs) else ""
    return (
        "This simulation spent no privacy budget. Real runs on the same patients add up: the "
        f"{say.counted(len(spent), 'private run')} here would cost up to epsilon {shown(sum(spent))} "
        f"together.{plain} "
        "Deltas add up too, and no epsilon covers a choice of settings that was made on the same patients."
    )
