import numpy as np
import pytest
import tifffile
from PIL import Image

from thyrofed_sim.phantoms.slides import GLASS, write_slide

PINK = (200, 110, 170)


@pytest.fixture
def square():
    """1024 px of glass, with tissue from 256 to 768."""
    picture = Image.new("RGB", (1024, 1024), GLASS)
    picture.paste(PINK, (256, 256, 768, 768))
    return picture


@pytest.fixture
def slide_file(tmp_path, square):
    def write(mpp=2.0, picture=square, downsamples=(1, 4), name="slide.tiff"):
        write_slide(tmp_path / name, picture, mpp, downsamples)
        return tmp_path / name

    return write


@pytest.fixture
def leica_file(tmp_path, square):
    """A real format with bounds: the square at (3000, 2000) on a canvas, and a pure green macro image."""

    def image(name, ifd, size_px, size_nm, offset_nm, objective):
        return (
            f'<image name="{name}"><creationDate>2020-01-01T00:00:00Z</creationDate>'
            f'<device model="m" version="1"/><pixels sizeX="{size_px}" sizeY="{size_px}">'
            f'<dimension sizeX="{size_px}" sizeY="{size_px}" r="0" ifd="{ifd}"/></pixels>'
            f'<view sizeX="{size_nm}" sizeY="{size_nm}" offsetX="{offset_nm[0]}" offsetY="{offset_nm[1]}"/>'
            f"<scanSettings><objectiveSettings><objective>{objective}</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )

    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        '<collection name="c" sizeX="10000000" sizeY="10000000">'
        + image("macro", 0, 256, 10_000_000, (0, 0), 1)
        + image("main", 1, 1024, 2_048_000, (6_000_000, 4_000_000), 5)
        + "</collection></scn>"
    )
    common = {"tile": (256, 256), "compression": "zlib", "metadata": None, "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(tmp_path / "leica.scn") as writer:
        macro = np.full((256, 256, 3), (0, 255, 0), np.uint8)
        writer.write(macro, description=description, resolution=(256, 256), **common)
        writer.write(np.asarray(square), resolution=(5000, 5000), **common)
    return tmp_path / "leica.scn"
