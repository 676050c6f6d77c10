import numpy as np
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from thyrofed.tensors import pieces_of, write_pieces

KINDS = st.sampled_from(["?", "u1", "i1", "u2", "i2", ">i2", "f2", "u4", "i4", "f4", ">f4", "u8", "i8", "f8"])
ARRAYS = arrays.arrays(KINDS, arrays.array_shapes(min_dims=0, min_side=0))


@given(st.dictionaries(st.text('ab.é"', min_size=1), ARRAYS | ARRAYS.map(np.transpose), max_size=4))
def test_safetensors_reads_what_is_written_however_it_lay_in_memory(given):
    read = safetensors.numpy.load(b"".join(pieces_of(given)))
    assert read.keys() == given.keys()
    for name, array in given.items():
        np.testing.assert_array_equal(read[name], array.astype(array.dtype.newbyteorder("<")), strict=True)


def test_an_array_goes_to_its_file_without_a_copy(tmp_path):
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    pieces = pieces_of({"weights": weights})
    assert np.shares_memory(np.frombuffer(pieces[1], np.uint8), weights)
    write_pieces(tmp_path / "file", pieces)
    np.testing.assert_array_equal(safetensors.numpy.load_file(tmp_path / "file")["weights"], weights)
