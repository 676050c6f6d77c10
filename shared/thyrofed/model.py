"""A trained model, as it travels to the sites and as it is stored: safetensors and JSON, never pickle."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

import safetensors.numpy

from thyrofed import __version__
from thyrofed.blobs import Blob
from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.settings import Strict, checked
from thyrofed.study import Lineage, Study

FORMAT = 1


class Model(Strict):
    """With its study, all that is needed to score a case."""

    tensors: dict[str, Blob]
    settings: dict[str, Any] = {}  # the system's own; plain JSON
    threshold: float = 0.5  # a probability at or above it is a positive prediction

    @property
    def digest(self) -> str:
        """Names the scores that the model gives, so the threshold is no part of it."""
        content = self.model_dump(mode="json", exclude={"threshold"})
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def at_threshold(self, threshold: float) -> Self:
        return self.model_copy(update={"threshold": threshold})


def save_model(model: Model, study: Study, folder: Path, trained: Lineage | None = None) -> None:
    weights = safetensors.numpy.save({name: blob.array for name, blob in model.tensors.items()})
    write_atomically(folder / "weights.safetensors", weights)
    description = {
        "format": FORMAT,
        "version": __version__,
        "study": study.model_dump(mode="json"),
        "trained": trained,
        "threshold": model.threshold,
        "settings": model.settings,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    write_atomically(folder / "model.json", json.dumps(description, indent=2))


def load_model(folder: Path) -> tuple[Model, Study]:
    """Open a model's folder, or the folder of the run that holds it."""
    folder = _own_folder(folder)
    if (folder / "plan.json").is_file():
        raise InputError(
            f"{folder} holds several runs. Give one under runs/: its report links to the chosen."
        )
    if rotations := sorted([*folder.glob("without-*"), *folder.glob("model/without-*")]):
        raise InputError(
            f"{folder} has a model for each held-out center. Choose one, such as {rotations[0]}."
        )
    try:
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] > FORMAT:
            raise InputError(
                f"{folder} was written by thyrofed {description['version']}. Upgrade to open it."
            )
        weights = (folder / "weights.safetensors").read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
            raise InputError(f"{folder}: weights.safetensors is damaged or another model's. Copy it again.")
        tensors = {name: Blob(array) for name, array in safetensors.numpy.load(weights).items()}
        model = Model(tensors=tensors, settings=description["settings"], threshold=description["threshold"])
        return model, checked(Study, description["study"], folder / "model.json")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a model folder: it needs model.json and weights.safetensors. "
            "Give the `model` folder of a finished run."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / 'model.json'} is damaged. Copy it again.") from None


def load_lineage(folder: Path) -> Lineage:
    """Of a model that `load_model` has opened. One that was saved without it names sites, but no runs."""
    description = json.loads((_own_folder(folder) / "model.json").read_bytes())
    study = description["study"]
    return description.get("trained") or {
        name: () for name in study["sites"] if name not in study["held_out"]
    }


def _own_folder(folder: Path) -> Path:
    return folder / "model" if (folder / "model" / "model.json").is_file() else folder
