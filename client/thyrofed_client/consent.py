"""A study in plain words, for the person who decides whether the site takes part."""

import textwrap
from collections.abc import Iterator, Mapping

from thyrofed.design import rotations, trainings, trains_alone
from thyrofed.identity import fingerprint
from thyrofed.strategies import strategy_of
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.terminal import printable
from thyrofed_client.approvals import Approvals, Proposal
from thyrofed_client.run import queries_for
from thyrofed_client.site import Site


def describe(proposal: Proposal, site: Site, approvals: Approvals) -> str:
    study, system = proposal.study, system_for(proposal.study)
    names = {*(proposal.members or study.sites), site.name, *study.held_out} - {"each"}
    trains, alone = trainings(study, site.name, names) > 0, trains_alone(study, site.name, names)
    queries = queries_for(system, trains=trains)
    summed = "What leaves, only as part of a masked total over two or more sites"
    if not study.masking:
        summed = "What leaves, UNMASKED: the coordinator sees this site's own numbers"
    own = [_sentence(query.leaves) for query in queries if query.alone]
    if alone:
        own.append("All of the above once more, UNMASKED, for a model trained on this site's patients alone.")
    sections = {
        "What is computed": [
            system.summary,
            f"It predicts '{study.target}' from the {system.modality} data.",
            *([strategy_of(system.study).summary] if trains and system.study.strategy else []),
        ],
        "This site's part": list(_role(study, site.name, names)),
        summed: [_sentence(query.leaves) for query in queries if not query.alone],
        "What leaves under this site's name": [
            *own,
            *([f"The `subgroups` are: {', '.join(study.subgroups)}."] if study.subgroups else []),
            "The number of training patients, the minimum count and, in a private study, the budget spent.",
        ],
        "Privacy": list(_privacy(study, site, trains)),
        "Members and their keys; compare the fingerprints with `thyrofed site status` at each": list(
            _members(proposal.members, site.name, approvals.pins())
        ),
        "Changed since a study of this name was last decided": list(_changes(study, approvals)),
    }
    lines = [f"Study '{study.name}' ({study.digest[:12]})"]
    for title, items in ((title, items) for title, items in sections.items() if items):
        lines += ["", f"{title}:"]
        lines += [
            textwrap.fill(i, 100, initial_indent="  - ", subsequent_indent="    ")
            for i in dict.fromkeys(items)
        ]
    text = "\n".join([*lines, "", "Settings:", textwrap.indent(study.as_yaml(), "  ")])
    return "\n".join(map(printable, text.split("\n")))


def _sentence(phrase: str) -> str:
    return f"{phrase[0].upper()}{phrase[1:].rstrip('.')}."


def _role(study: Study, name: str, names: set[str]) -> Iterator[str]:
    if study.model and study.only_validates:
        whom = "all its unprotected patients"
        if name in study.model.trained:
            whom = "the patients who were added since it helped to train that model"
        yield f"It trains nothing. It judges a finished model, at that model's threshold, on {whom}."
        return
    plan = rotations(study, names)
    if study.model:
        yield "Training goes on from a finished model."
    if any(name in rotation.training for rotation in plan):
        yield "Its training patients train the model, and its validation and test patients judge it."
    if any(name in rotation.held_out for rotation in plan):
        yield "As a held-out center, it judges a model of the other sites on all its unprotected patients."
    if "local" in study.compare:
        yield "Each site's own model is sent to the other sites, to be judged there."


def _privacy(study: Study, site: Site, trains: bool) -> Iterator[str]:
    yield "No pixel, row, identifier, path or single score leaves."
    yield f"Every answer rests on {site.policy.min_patients} patients or more."
    if study.privacy and trains:
        yield (
            f"Training patients have differential privacy, at epsilon {study.privacy.epsilon:g} and delta "
            f"{study.privacy.delta:g} for each run. They are marked as protected for good: no later study "
            "without privacy can use them."
        )
        yield "Validation and test patients are read without noise, and are marked evaluation-only for good."
    else:
        yield (
            "This site's answers carry NO noise. Patients who are already protected are left out. The others "
            "are marked evaluation-only for good: no later privacy guarantee covers them."
        )
    limit = (
        "" if site.policy.max_epsilon is None else f", up to a total epsilon of {site.policy.max_epsilon:g}"
    )
    yield f"The approval holds for every run of these exact settings{limit}, until you decline the study."


def _changes(study: Study, approvals: Approvals) -> Iterator[str]:
    decided = [
        p.study for p in approvals.proposals() if p.study.name == study.name and p.decision != "waiting"
    ]
    if decided:
        before, now = (dict(_settings(each.model_dump(mode="json"))) for each in (decided[-1], study))
        for key in now | before:
            if before.get(key) != now.get(key):
                yield f"{key}: {before.get(key, 'not set')} -> {now.get(key, 'not set')}"


def _settings(section: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _members(members: Mapping[str, str], own: str, pins: Mapping[str, str]) -> Iterator[str]:
    if not members:
        yield "Not known yet. Keys that this site has not seen are pinned when the first run arrives."
    for name, identity in sorted(members.items()):
        standing = (
            "new"
            if name not in pins
            else "pinned"
            if pins[name] == identity
            else "CHANGED since it was pinned"
        )
        yield f"{name}: {fingerprint(identity)} ({'this site' if name == own else standing})"
