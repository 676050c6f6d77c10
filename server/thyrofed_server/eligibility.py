"""Which sites can take part in a study, from what each says when it agrees to it."""

from collections.abc import Mapping

from thyrofed.design import Rotation, trains_alone
from thyrofed.errors import InputError
from thyrofed.protocol import Opened
from thyrofed.study import Study


def eligible(study: Study, opened: Mapping[str, Opened], rotation: Rotation) -> Rotation:
    """The rotation without the sites that are too small for their part. Raises if it cannot run."""
    asked = rotation.held_out if study.only_validates else rotation.training
    able = tuple(name for name in asked if not why_not(study, name, opened[name]))
    reasons = [why_not(study, name, opened[name]) for name in asked if name not in able]
    if study.only_validates:
        if not able:
            raise InputError(" ".join(["No site can validate the model.", *reasons]))
        return Rotation((), able)
    if not asked:
        raise InputError("Every site is held out, so none is left to train.")
    if len(asked) == 1 and not trains_alone(study, asked[0], opened):
        raise InputError(
            f"Only {asked[0]} would train, so nothing could mask its updates. "
            "Add a site, or name it under `sites` in the study to allow that."
        )
    need = study.quorum or min(2, len(asked))
    if len(able) < need:
        raise InputError(" ".join([f"{len(able)} of the sites can train, and {need} must.", *reasons]))
    return Rotation(able, rotation.held_out)


def why_not(study: Study, name: str, site: Opened) -> str:
    """Why the site cannot train or, where the study only validates, do that. Empty if it can."""
    if study.model and study.only_validates:
        later = " who were added after it helped to train the model" * (name in study.model.trained)
        few = f"{name} has fewer than {site.min_patients} usable patients (its min_patients){later}."
        return "" if "all" in site.groups else few
    if "train" in (*site.groups, *site.annotated_groups):
        return ""
    if site.has_protected and not study.privacy:
        return f"The training patients of {name} are protected, so only a study with `privacy` may read them."
    usable = "" if study.privacy else f" with a '{study.target}' label and cases that the study can use"
    return f"{name} has fewer than {site.min_patients} training patients (its min_patients){usable}."


def notes_on(study: Study, opened: Mapping[str, Opened], asked: Rotation, able: Rotation) -> list[str]:
    part = "It takes no part." if study.only_validates else "It takes no part in training."
    left_out = sorted({*asked.training, *asked.held_out} - {*able.training, *able.held_out})
    known = sorted(study.model.trained.keys() & set(able.held_out)) if study.model else []
    return [f"{why_not(study, name, opened[name])} {part}" for name in left_out] + [
        f"{name} helped to train the model, so only patients who were added since are counted."
        for name in known
    ]
