"""The methods paragraph. Each sentence follows from what the run recorded, not from what was asked for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from thyrofed.evaluation.records import ALL
from thyrofed.evaluation.validation import FALLBACK_THRESHOLD
from thyrofed.subgroups import parse
from thyrofed_server.report import wording as say
from thyrofed_server.results import Results, RoundRecord


def paragraphs(results: Results) -> dict[str, str]:
    parts = {
        "Design": design,
        "Model": model,
        "Privacy": privacy,
        "Statistics": statistics,
        "Software": software,
    }
    return {title: " ".join(part(results)) for title, part in parts.items()}


def masking(results: Results) -> Literal["on", "off", "no effect"]:
    if not results.study.masking:
        return "off"
    judged = defaultdict(set)
    for row in results.evaluations:
        judged[row.held_out, row.cohort].add(row.site)
    summed = any(len(sites - {ALL}) > 1 for sites in judged.values())
    if results.study.only_validates:
        return "on" if summed else "no effect"
    left_out = 1 if results.rotating else sum(site.held_out for site in results.sites)
    return "on" if len(results.sites) - left_out > 1 else "no effect"


def design(results: Results) -> Iterator[str]:
    study, centers = results.study, say.counted(len(results.sites), "center")
    how = "simulated on one computer" if results.simulated else "each of which kept its own data"
    verb = "validated an existing" if study.only_validates else "developed and evaluated a"
    yield f"We {verb} model for “{study.target}” at {centers}, {how}."
    if results.synthetic:
        yield "The data were synthetic."
    asked = {each.site for each in results.evaluations} | {each.site for each in results.omissions}
    if idle := [site.name for site in results.sites if site.name not in asked]:
        yield f"Of these, {say.listed(idle)} could not take part."
    if results.flows:
        cases, patients, positives = (
            sum(getattr(flow.included, key) for flow in results.flows)
            for key in ("cases", "patients", "positives")
        )
        besides = (
            ", besides the protected training patients" if study.privacy and not study.only_validates else ""
        )
        size = f"{cases:,} {results.unit} ({positives:,} positive) of {patients:,} patients"
        yield f"The study included {size}{besides}."
    if study.only_validates:
        return
    yield "Each center split its patients, with all their cases, into training, validation and test sets."
    held_out = [site.name for site in results.sites if site.held_out]
    if results.rotating:
        yield (
            "In internal-external cross-validation, each center in turn was held out of training and of "
            "every choice, and judged the model of the others."
        )
    elif held_out:
        yield f"We held {say.listed(held_out)} out of training and of every choice, for external validation."
    else:
        yield "No center was held out."
    arms = {row.arm for row in results.evaluations}
    if alone := sum(arm.startswith("local:") for arm in arms):
        yield f"For comparison, {say.counted(alone, 'center')} trained a model alone, by the same method."
    if "pooled" in arms:
        yield "A comparison model was trained on the pooled data of the same patients as the federated one."


def model(results: Results, held_out: str | None = None) -> Iterator[str]:
    """Of all rotations, or of the one without `held_out`."""
    study, earlier = results.study, results.study.model
    if earlier:
        origin = f", trained at {say.listed(sorted(earlier.trained))}" if earlier.trained else ""
        named = f"model {earlier.digest[:12]} (system {study.system}{origin})"
        if study.only_validates:
            yield f"Nothing was trained: {named} kept its threshold of {earlier.threshold:.3g}."
            return
        yield f"Training went on from {named}."
    yield f"The system was {study.system}, with the preset {study.preset} and seed {study.seed}."
    if results.method:
        yield f"The software describes it so: “{results.method}”"
    rounds = [r for r in results.rounds if r.arm == "federated" and held_out in (None, r.held_out)]
    yield from (
        _rounds(results, rounds) if rounds else ["It was fitted from sums of statistics, without rounds."]
    )
    ours = [row for row in results.evaluations if (row.arm, row.model) == ("federated", "final")]
    thresholds = {row.held_out: row.threshold for row in ours if held_out in (None, row.held_out)}
    unchosen = sum(value == FALLBACK_THRESHOLD for value in thresholds.values())
    if results.threshold_rule:
        yield results.threshold_rule
    elif unchosen == len(thresholds):
        yield f"No threshold could be chosen on validation patients, so it is {FALLBACK_THRESHOLD}."
    else:
        but = f", but for {say.counted(unchosen, 'model')} left at {FALLBACK_THRESHOLD}" if unchosen else ""
        yield f"The threshold maximised Youden's index on validation patients{but}."


def _rounds(results: Results, rounds: list[RoundRecord]) -> Iterator[str]:
    settings = dict(results.study.strategy)
    name = settings.pop("name", "fedavg")
    given = f" ({', '.join(f'{key} {value}' for key, value in settings.items())})" if settings else ""
    stages = defaultdict(list)
    for record in rounds:
        stages[record.stage].append(record)
    lengths = [
        f"{stage} for {say.counted(max(r.round for r in own), 'round')}" for stage, own in stages.items()
    ]
    yield f"With the strategy {name}{given}, the centers trained {say.listed(lengths)}."
    if name == "fedbn":
        yield (
            "Validation and test patients were scored with their own center's BatchNorm layers, also in the "
            "figures for all sites; held-out centers used the mean of those layers."
        )
    if chosen := {s: own for s, own in stages.items() if any(r.validation is not None for r in own)}:
        kept = [say.extent([r.round for r in own if r.kept] or [0]) for own in chosen.values()]
        which = [f"round {number} of {stage}" for number, stage in zip(kept, chosen, strict=True)]
        yield f"We kept the best round on validation patients: {say.listed(which)}."
    if unchosen := [stage for stage in stages if stage not in chosen]:
        yield f"For {say.listed(unchosen)} there was no validation score, and the last round was kept."
    if missed := sum(bool(record.absent) for record in rounds):
        yield f"A center was absent from {missed} of {len(rounds)} rounds."


def privacy(results: Results) -> Iterator[str]:
    study = results.study
    yield {
        "on": "Sums over centers were formed by secure aggregation, so the coordinator saw only totals.",
        "off": "Secure aggregation was off, so the coordinator saw each center's part of every sum.",
        "no effect": "With one center in each sum, secure aggregation hid nothing.",
    }[masking(results)]
    if any(row.arm.startswith("local:") for row in results.evaluations):
        yield "The models that centers trained alone left them unmasked."
    yield "Each center released its own counts and results, subject to its minimum number of patients."
    if covered := [record for record in results.privacy if record.covered_patients]:
        epsilon, delta = max(each.epsilon for each in covered), max(each.delta for each in covered)
        yield (
            f"{sum(record.covered_patients for record in covered):,} training patients had patient-level "
            f"differential privacy, at epsilon {say.epsilon(epsilon)} or less for the whole study and delta "
            f"{delta:g}; validation, test and held-out patients had none."
        )
    elif study.privacy and not study.only_validates:
        yield "Training was noised, but no center reported a patient whom differential privacy covers."
    else:
        yield "Differential privacy was not used in this study."


def statistics(results: Results) -> Iterator[str]:
    yield (
        f"Figures count {results.unit}. AUCs have 95% intervals by DeLong's method, clustered by patient "
        "after Obuchowski; proportions have Wilson intervals on the effective sample size."
    )
    if results.comparisons:
        yield "Models were compared on the same patients by the paired DeLong test."
    if summary := results.summary("auc"):
        prediction = " and a 95% prediction interval for a new center" if summary.prediction else ""
        yield (
            f"The AUCs of {summary.centers} held-out centers were combined on the logit scale by random "
            f"effects (REML, with a Hartung-Knapp interval), with I²{prediction}."
        )
    if any(row.calibration_intercept is not None for row in results.evaluations):
        yield "Each center's calibration intercept and slope came from logistic recalibration."
    if any(curves.net_benefit for curves in results.curves):
        yield "Decision curves show net benefit, from binned probabilities."
    reported = {row.column for row in results.subgroups}
    if columns := [column for column, _ in map(parse, results.study.subgroups) if column in reported]:
        yield f"Subgroups by {say.listed(columns)} were prespecified, with AUCs stratified by center."
    yield "No p-value was corrected for multiple comparisons."


def software(results: Results) -> Iterator[str]:
    libraries = [f"{name} {version}" for name, version in results.versions.items()]
    yield f"We used thyrofed {results.version}{f', with {say.listed(libraries)}' if libraries else ''}."
