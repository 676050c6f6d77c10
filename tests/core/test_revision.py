from dataclasses import replace

import numpy as np
import pytest

from thyrofed import wire
from thyrofed.blobs import Blob
from thyrofed.revision import SMALLEST, revised
from thyrofed.settings import Strict

LENGTHS = (5, SMALLEST, 64, 1, 300)
CHANGES = (1, 1e-4, 300, 0, 1e-9)


class Weights(Strict):
    flat: Blob


def one_round(seed):
    rng = np.random.default_rng(seed)
    old = {"bias": Blob(np.ones(5, np.float32)), "flat": Blob(rng.normal(size=sum(LENGTHS[1:])).astype("f4"))}
    old["flat"].array[-300:] = 0
    change = (rng.normal(size=sum(LENGTHS)) * np.repeat(CHANGES, LENGTHS)).astype(np.float32)
    wanted = {"bias": old["bias"].array + change[:5], "flat": old["flat"].array + change[5:]}
    return old, wanted, revised(old, wanted, LENGTHS)


def test_each_tensor_is_rounded_on_its_own_scale_and_small_arrays_not_at_all():
    old, wanted, new = one_round(0)
    np.testing.assert_array_equal(new["bias"].array, wanted["bias"])
    arrays = (old["flat"].array, wanted["flat"], new["flat"].array)
    for before, asked, got in zip(*(np.split(x, np.cumsum(LENGTHS[1:-1])) for x in arrays), strict=True):
        allowed = 1.01 * np.abs(asked - before).max() / 65_534 + np.spacing(np.abs(asked))
        assert (np.abs(got - asked) <= allowed).all()
    assert new["flat"].array[-301] == old["flat"].array[-301]


def test_a_holder_of_the_last_weights_gets_the_same_bits_from_half_the_bytes():
    old, _, new = one_round(1)
    request = Weights(flat=new["flat"])
    whole, half = wire.pack(request), wire.pack(request, {old["flat"].digest})
    assert len(half) < 0.505 * len(whole)
    with pytest.raises(wire.MissingBlob):
        wire.unpack(half, [Weights], share=True)
    held = wire.unpack(wire.pack(Weights(flat=old["flat"])), [Weights], share=True)
    for payload, share in ((half, True), (whole, False)):
        assert Blob(wire.unpack(payload, [Weights], share=share).flat.array).digest == new["flat"].digest
    np.testing.assert_array_equal(held.flat.array, old["flat"].array)


@pytest.mark.parametrize(
    "damage",
    [
        lambda change: {"steps": change.steps[1:]},
        lambda change: {"steps": change.steps.astype(np.int32)},
        lambda change: {"sizes": change.sizes[1:]},
        lambda change: {"ends": change.ends - 1},
        lambda change: {"ends": change.ends[[1, 0, 2, 3]]},
        lambda change: {"ends": change.ends[:0], "sizes": change.sizes[:0]},
    ],
)
def test_a_change_that_does_not_cover_the_weights_is_refused(damage):
    old, _, new = one_round(2)
    change = new["flat"].change
    with pytest.raises(ValueError, match="does not fit"):
        replace(change, **damage(change)).added_to(old["flat"].array)
