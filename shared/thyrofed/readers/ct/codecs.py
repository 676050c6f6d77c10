"""A pydicom plugin for the two compressions in which archives keep CT.

pydicom's own plugins for them hold the interpreter's lock, so slices could not be decoded side by side, and
GDCM takes three times as long over lossless JPEG.
"""

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

PLUGIN = "imagecodecs"
SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.JPEG2000)
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    is_2000 = runner.transfer_syntax in uid.JPEG2000TransferSyntaxes
    # libjpeg would make up the rest. Coded data never holds either marker.
    if not is_2000 and stream.rfind(_END_OF_IMAGE) < stream.rfind(_START_OF_SCAN):
        raise ValueError("the compressed slice has no end")
    pixels = imagecodecs.jpeg2k_decode(stream) if is_2000 else imagecodecs.jpeg8_decode(stream)
    if pixels.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the compressed slice has another size than its header states")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return bytes(pixels.data)


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
