import numpy as np
import pytest

from thyrofed.blobs import Blob
from thyrofed.errors import InputError
from thyrofed.model import Model, load_model, save_model
from thyrofed.study import Study

MODEL = Model(
    tensors={"w": Blob(np.arange(6.0).reshape(2, 3).T), "n": Blob(3)}, settings={"a": [1]}, threshold=0.3
)


def test_a_model_opens_as_it_was_saved_from_its_folder_or_the_runs(tmp_path):
    save_model(MODEL, Study(name="s"), tmp_path / "model")
    for folder in (tmp_path, tmp_path / "model"):
        model, study = load_model(folder)
        assert (model.digest, model.threshold, study) == (MODEL.digest, 0.3, Study(name="s"))
        assert model.tensors["w"].array.tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("file", ["weights.safetensors", "model.json"])
def test_a_cut_off_file_is_named(tmp_path, file):
    save_model(MODEL, Study(name="s"), tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-3])
    with pytest.raises(InputError, match=f"{file} is damaged"):
        load_model(tmp_path)
