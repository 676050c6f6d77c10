"""The model card: what a model is, where it was tried, and what it must not be taken for."""

import json
import re
from collections.abc import Iterator, Sequence

from thyrofed.evaluation.records import Evaluation, Omission
from thyrofed_server.report import findings, methods
from thyrofed_server.report import wording as say
from thyrofed_server.report.trials import Trial
from thyrofed_server.results import Results

Card = dict[str, list[str]]


def card(results: Results, trials: Sequence[Trial]) -> Card:
    """Of the models that the trials judged: one, or each rotation's."""
    study, rotations = results.study, {trial.held_out for trial in trials}
    held_out = trials[0].held_out if len(rotations) == 1 else None
    shown = [trial for trial in trials if len(rotations) == 1 or trial.cohort == "external"]
    settings = {"Options": study.options, "Training settings": {} if study.only_validates else study.training}
    return {
        "Model": list(_models(results, rotations)),
        "Intended use": [
            f"Research on predicting “{study.target}” for {results.unit} like those of the centers below. "
            "It is not a medical device, and must not decide a patient's care.",
        ],
        "Training": [
            *_trained_at(results, held_out),
            " ".join(methods.model(results, held_out)),
            *(f"{name}: {json.dumps(keys, ensure_ascii=False)}" for name, keys in settings.items() if keys),
        ],
        "Performance": [*(_performance(trial, results) for trial in shown), *findings.over_centers(results)],
        "Limits": list(_limits(results, trials, with_alarms=len(rotations) == 1)),
        "Privacy": [" ".join(methods.privacy(results))],
        "Software": [*methods.software(results)],
    }


def _models(results: Results, rotations: set[str | None]) -> Iterator[str]:
    for record in results.models:
        if record.arm == "federated" and record.held_out in rotations:
            without = f", trained without {record.held_out}" if results.rotating else ""
            auc = (
                ""
                if record.validation_auc is None
                else f"; validation AUC {say.decimal(record.validation_auc)}"
            )
            yield (
                f"{results.study.system} model {record.digest[:12]}{without}: positive at a probability of "
                f"{record.threshold:.3g} or more{auc}."
            )


def _trained_at(results: Results, held_out: str | None) -> Iterator[str]:
    """A site whose test patients were asked for was among those that trained."""
    records: list[Evaluation | Omission] = [*results.evaluations, *results.omissions]
    asked = {each.site for each in records if each.cohort == "internal" and held_out in (None, each.held_out)}
    if sites := [f"{site.name} ({site.declared_patients:,})" for site in results.sites if site.name in asked]:
        yield f"Centers, with their declared training patients: {say.listed(sites)}."


def _performance(trial: Trial, results: Results) -> str:
    row, sentence = trial.pooled, findings.auc_sentence(trial, results)
    if row.sensitivity is None or row.specificity is None:
        return sentence
    return (
        f"{sentence} Sensitivity {say.percent(row.sensitivity)}, specificity {say.percent(row.specificity)}."
    )


def _limits(results: Results, trials: Sequence[Trial], *, with_alarms: bool) -> Iterator[str]:
    if results.synthetic:
        yield say.SYNTHETIC
    if not any(trial.cohort == "external" for trial in trials):
        yield "It was not tried at a center that took no part in training."
    if not results.subgroups:
        yield "It was not judged by subgroup, such as sex, age or scanner."
    yield "Validate it at each new center: scanners, patients and the share of positive cases all matter."
    yield from findings.alarms(results, trials) if with_alarms else ()


def as_markdown(name: str, sections: Card) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>&#|~])", r"\\\1", " ".join(words.split()))

    lines = [f"# Model card: {text(name)}"]
    for title, items in sections.items():
        lines += ["", f"## {title}", "", *(f"- {text(item)}" for item in items)] if items else []
    return "\n".join(lines) + "\n"
