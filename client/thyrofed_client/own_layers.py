"""The part of a model that is one site's own, as under FedBN. It never leaves by itself."""

import shutil
from pathlib import Path

import safetensors.numpy

from thyrofed.blobs import Blob
from thyrofed.files import write_atomically
from thyrofed.model import load_lineage, load_model, save_model
from thyrofed.protocol import make_id
from thyrofed.query import Arrays


class OwnLayers:
    """Outlasts its run's other files, because the finished model arrives after the run is closed."""

    def __init__(self, state: Path, run: str) -> None:
        self._folder = state / "own-layers" / run

    def put_into(self, shared: Blob, own: Arrays, start: int) -> Blob:
        """`own` has places in a stage's flat vector, in which `shared` begins at `start`."""
        places = own["places"] - start
        inside = (places >= 0) & (places < shared.array.size)
        if not inside.any():
            return shared
        part = {"places": places[inside], "values": own["values"][inside]}
        if not self._path(shared).exists():
            write_atomically(self._path(shared), safetensors.numpy.save(part), private=True)
        return _replaced(shared, part)

    def save_models(self, delivery: Path) -> None:
        """Beside the delivered `model`, write `own-model`: the one that this site's own figures are of."""
        if not self._folder.exists():
            return
        for description in (delivery / "model").rglob("model.json"):
            model, study = load_model(description.parent)
            own = {
                name: _replaced(blob, safetensors.numpy.load_file(self._path(blob)))
                for name, blob in model.tensors.items()
                if self._path(blob).exists()
            }
            if own:
                folder = delivery / "own-model" / description.parent.relative_to(delivery / "model")
                model = model.model_copy(update={"tensors": model.tensors | own})
                save_model(model, study, folder, load_lineage(description.parent))
        shutil.rmtree(self._folder)

    def _path(self, shared: Blob) -> Path:
        return self._folder / make_id(shared.digest)  # the coordinator chose that text, so it names no file


def _replaced(shared: Blob, part: Arrays) -> Blob:
    array = shared.array.copy()
    array.reshape(-1)[part["places"]] = part["values"]
    return Blob(array)
