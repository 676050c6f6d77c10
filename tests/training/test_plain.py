import numpy as np

from thyrofed.training.pictures import Pictures
from thyrofed.training.plain import shuffled_batches


def test_an_epoch_shows_each_case_once_and_leaves_no_picture_alone():
    cases = np.array([0, 1, 1, 1, 2, 3, 3, 4])
    pictures = Pictures(np.zeros((8, 1, 1), np.uint8), np.ones((8, 2), np.float32), cases, 1)
    batches = shuffled_batches(pictures.cases, epochs=30, batch_size=4, seed=0)
    assert {len(batch) for batch in batches} == {2, 3}
    epochs = np.concatenate(batches).reshape(30, 5)
    assert (np.sort(cases[epochs]) == np.arange(5)).all()
    assert set(epochs.ravel()) == set(range(8))
