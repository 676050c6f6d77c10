"""Pictures for people, as the bytes of a file."""

import io

from PIL import Image


def as_png(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "PNG", compress_level=1)  # more takes far longer, and hardly shrinks speckle
    return content.getvalue()
