"""The facts of `site check`: counts, duplicates, conflicts, and what a study could not use."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from thyrofed.cases import Case, Modality
from thyrofed.errors import InputError
from thyrofed.readers.cells import IDENTIFIERS, LABEL_COLUMNS
from thyrofed.settings import suggest
from thyrofed.systems.base import System
from thyrofed.systems.llr_rf.schema import follows_paper, unknown_categories
from thyrofed_client.cohort.entries import Finding
from thyrofed_client.cohort.imaging import Facts
from thyrofed_client.cohort.splits import SIDES
from thyrofed_client.cohort.survey import Survey
from thyrofed_client.site import Site


def check_site(site: Site, surveys: Mapping[Modality, Survey], system: System | None = None) -> Facts:
    """With a `system`, also what its study makes of the cases."""
    facts: Facts = {"name": site.name}
    for modality, survey in surveys.items():
        facts[modality] = _modality(
            site, modality, survey, system if system and system.modality == modality else None
        )
    met = {item for survey in surveys.values() for item in survey.contents.listing.exclusions_met}
    remedy = "Write a patient's id, or an image's path, exactly as the table has it."
    facts["warnings"] = [
        asdict(Finding(item, "This is listed under `exclude`, and matches nothing.", remedy))
        for item in site.exclude
        if item not in met
    ]
    return facts


def _modality(site: Site, modality: Modality, survey: Survey, system: System | None) -> Facts:
    cases, contents = survey.cohort.cases, survey.contents
    columns = _label_columns(cases, modality, system.study.target if system else None)
    sides = {side: _counts([case for case in cases if case.split == side], columns) for side in SIDES}
    facts = _counts(cases, columns) | {"splits": sides}
    warnings = [*_about_labels(cases, columns), *_about_sizes(facts, site), *contents.listing.warnings]
    if contents.imaging:
        pairs = [(case, contents.images[place]) for place, case in survey.cases.items()]
        own, findings = contents.imaging.review(pairs, facts)
        facts, warnings = facts | own, findings + warnings
        groups = [[contents.entries[place].name for place in group] for group in contents.duplicates]
        facts["duplicates"] = groups
        facts["conflicts"] = [
            {"cases": names, "columns": differing}
            for names, group in zip(groups, contents.duplicates, strict=True)
            if (differing := conflicting_columns(survey, group, columns))
        ]
    elif system is None:
        unknown = _unknown_categories(survey)
        warnings += unknown
        if cases and follows_paper(cases[0].columns):
            facts["errors"] = [asdict(finding) for finding in unknown]
    if system:
        facts["study"] = _for_study(survey, system)
    facts["excluded"] = [asdict(finding) for finding in contents.listing.excluded]
    return facts | {"warnings": [asdict(finding) for finding in warnings]}


def _label_columns(cases: Sequence[Case], modality: Modality, target: str | None) -> list[str]:
    """The known labels and the target; failing those in a feature table, every column of yes and no."""
    filled = Counter(column for case in cases for column in case.values if column not in IDENTIFIERS)
    read = Counter(column for case in cases for column in case.labels)
    known = [column for column in dict.fromkeys((target, *LABEL_COLUMNS)) if column and column in filled]
    if known and modality == "features":
        return known
    return known + [column for column in read if column not in known and read[column] >= 0.9 * filled[column]]


def _counts(cases: Sequence[Case], columns: Sequence[str]) -> Facts:
    labels = {}
    for column in columns:
        answers = Counter(case.labels.get(column) for case in cases)
        labels[column] = {"yes": answers[True], "no": answers[False], "unknown": answers[None]}
    return {"cases": len(cases), "patients": len({case.patient for case in cases}), "labels": labels}


def _about_labels(cases: Sequence[Case], columns: Sequence[str]) -> list[Finding]:
    if cases and not columns:
        remedy = "Map one with `columns: {malignant: ...}`, and its words with `words`."
        return [Finding("labels", "No column reads as yes or no, so nothing can be trained.", remedy)]
    findings = []
    for column in columns:
        unread = Counter(
            case.values[column] for case in cases if column in case.values and column not in case.labels
        )
        for text, count in unread.most_common(20):
            cause = f"'{text}' is neither yes nor no. A study of {column} leaves out these {count} cases."
            findings.append(Finding(column, cause, "Map it under `words`."))
        if len({case.labels[column] for case in cases if column in case.labels}) == 1:
            cause = "All labelled cases are of one class, so this site's own AUC will be undefined."
            findings.append(Finding(column, cause, "If that is wrong, check `words` and the excluded cases."))
    return findings


def _about_sizes(facts: Facts, site: Site) -> list[Finding]:
    minimum = site.policy.min_patients
    return [
        Finding(
            side,
            f"{counts['patients']} patients are under min_patients ({minimum}), so they go unused.",
            "Add patients. With a `split` column, give it all of train, validation and test.",
        )
        for side, counts in facts["splits"].items()
        if counts["patients"] < minimum
    ]


def conflicting_columns(survey: Survey, group: Sequence[int], columns: Sequence[str]) -> list[str]:
    labels = [survey.contents.entries[place].labels for place in group]
    return [column for column in columns if len({own[column] for own in labels if column in own}) > 1]


def _unknown_categories(survey: Survey) -> list[Finding]:
    rows = defaultdict(list)
    for place, case in survey.cases.items():
        for message in unknown_categories(case.values):
            rows[message].append(survey.contents.entries[place].name)
    remedy = "It matters for a study with the default features: map it under `words`."
    return [
        Finding(names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else ""), message, remedy)
        for message, names in rows.items()
    ]


def _for_study(survey: Survey, system: System) -> Facts:
    study, unusable, errors = system.study, [], []
    columns = sorted({column for case in survey.cases.values() for column in case.values})
    if columns and study.target not in columns:
        raise InputError(
            f"No case has a value under the target, '{study.target}'. {suggest(study.target, columns)}"
        )
    for place, case in survey.cases.items():
        name = survey.contents.entries[place].name
        try:
            if system.usable(case) or system.annotated(case):
                continue
        except InputError as error:
            errors.append(
                asdict(Finding(name, str(error), "The study cannot run here until this is mended."))
            )
            continue
        if study.target not in case.labels:
            why = (f"It has no yes or no under {study.target}.", "Fill it in, if it is known.")
        elif case.scans and not any(scan.nodules for scan in case.scans):
            why = ("It has no annotated nodule.", "Annotate it.")
        else:
            why = ("It lacks values that the study needs.", "Fill them in, if they are known.")
        unusable.append(asdict(Finding(name, *why)))
    usable = len(survey.cases) - len(unusable) - len(errors)
    return {"name": study.name, "usable": usable, "unusable": unusable, "errors": errors}
