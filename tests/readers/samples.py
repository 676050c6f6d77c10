"""Small ultrasound files and sites, written by the tests that read them."""

import numpy as np
import yaml
from PIL import Image, ImageDraw
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy import ndimage

from thyrofed_client.site import load_site

AREA = (40, 32, 200, 152)  # of `screen`, which is 240 x 192


def tissue(seed=0, height=120, width=160):
    random = np.random.default_rng(seed)
    anatomy = ndimage.gaussian_filter(random.normal(size=(height, width)), 3)
    return (
        (110 + 30 * anatomy / anatomy.std() + random.normal(0, 12, anatomy.shape)).clip(20, 220).astype("u1")
    )


def screen(seed=0, background=0, name="DOE, JANE  12.03.1961"):
    image = Image.new("L", (240, 192), background)
    image.paste(Image.fromarray(tissue(seed)), AREA[:2])
    pen = ImageDraw.Draw(image)
    ink = 255 if background < 128 else 0
    pen.text((40, 6), name, ink)
    pen.text((60, 168), "PAPILLARY CA", ink)
    pen.multiline_text((208, 40), "12L\n9.0\nDR", ink)
    image.paste(Image.linear_gradient("L").resize((8, 80)), (12, 50))
    return np.array(image)


def write_picture(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def region(box=AREA, cm=(0.01, 0.01), units=(3, 3), spatial_format=1, data_type=1):
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType = spatial_format, data_type
    item.RegionLocationMinX0, item.RegionLocationMinY0 = box[:2]
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = box[2] - 1, box[3] - 1
    item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = cm
    return item


def dicom(pixels, photometric="MONOCHROME2", regions=(), **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.Modality = uid.UltrasoundImageStorage, "US"
    data.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    data.SequenceOfUltrasoundRegions = list(regions)
    data.update(tags)
    return data


def save(data, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def voc(*boxes, size=(240, 192)):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>1</name><bndbox>{corners.format(*box)}</bndbox></object>" for box in boxes
    )
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
    )


def write_site(folder, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.yaml").write_text(yaml.safe_dump(settings))
    return load_site(folder / "site.yaml")


def table_site(folder, patients=20, **settings):
    """Patient pN has the image N.png, and is malignant when N is odd."""
    for number in range(patients):
        write_picture(folder / f"{number}.png", screen(number), compress_level=0)
    rows = "".join(f"p{number},{number}.png,{number % 2}\n" for number in range(patients))
    (folder / "cases.csv").write_text("patient,image,malignant\n" + rows)
    return write_site(folder, ultrasound={"table": "cases.csv"}, **settings)


def append(path, text):
    path.write_text(path.read_text() + text)
