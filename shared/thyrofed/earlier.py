"""A study that names a finished `model`: what it takes from that model, and what it may change."""

from pathlib import Path

from thyrofed.errors import InputError
from thyrofed.model import Model, load_lineage, load_model
from thyrofed.study import Earlier, Study
from thyrofed.systems import system_for
from thyrofed.systems.base import System

# Scores depend on these. Training on may change all but the network and what it is shown.
FIXED = {
    "validate": ("system", "target", "preset", "options", "training", "strategy", "privacy"),
    "continue": ("system", "preset", "options"),
}


def from_earlier(asked: Study, folder: Path) -> Study:
    """The study, with what it leaves out taken from the model in `folder`."""
    assert asked.model
    model, theirs = load_model(folder)
    theirs = system_for(theirs).study
    found = {"digest": model.digest, "threshold": model.threshold, "trained": load_lineage(folder)}
    earlier = Earlier.model_validate({"path": folder.resolve(), "use": asked.model.use, **found})
    taken = {key: getattr(theirs, key) for key in FIXED["validate"] if key not in asked.model_fields_set}
    study = asked.model_copy(update=taken | {"model": earlier, "options": theirs.options | asked.options})
    same_kind = bool(study.privacy) == bool(theirs.privacy)  # private training has keys of its own
    training = (theirs.training if same_kind else {}) | asked.training
    study = system_for(study.model_copy(update={"training": training})).study
    for key in FIXED[earlier.use]:
        if getattr(study, key) != getattr(theirs, key):
            raise InputError(f"`{key}` differs from the model's. Remove the key: the model sets it.")
    _check_design(study, earlier)
    return study


def _check_design(study: Study, earlier: Earlier) -> None:
    if earlier.use == "validate":
        for key in ("held_out", "compare"):
            if getattr(study, key):
                raise InputError(
                    f"`{key}` has no meaning when a model is only validated. "
                    "To train on from it, write `model: {path: ..., use: continue}`."
                )
        return
    if type(system_for(study)).train_on is System.train_on:
        raise InputError(f"model: a model of {study.system} can be validated, but not trained on.")
    held_out = (study.sites or earlier.trained) if study.held_out == ("each",) else study.held_out
    if known := sorted(earlier.trained.keys() & set(held_out)):
        raise InputError(f"held_out: the model was trained at {known[0]}, so that is no new center.")


def model_of(earlier: Earlier, copy: Path) -> tuple[Model, Study]:
    """A run's own study.yaml has no path, and goes on from the `copy` that the run has kept."""
    folder = earlier.path or copy
    if not (earlier.path or copy.exists()):
        raise InputError("model: give the model's folder as `path`.")
    model, study = load_model(folder)
    if (model.digest, model.threshold) != (earlier.digest, earlier.threshold):
        raise InputError(f"{folder} no longer holds the model that the study names.")
    return model, study
