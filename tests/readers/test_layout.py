import pytest

from thyrofed.readers.layout import annotation_beside, images_under


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_companions_are_passed_over_and_unknown_files_are_tried(tmp_path):
    images = ["a/1.2.840.5", "a/IM1", "b.JPG", "clip.mp4"]
    touch(
        tmp_path, *images, "DICOMDIR", "Thumbs.db", "._b.JPG", "b.xml", "b_mask.png", "masks/b.png", "own/key"
    )
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert images_under(tmp_path, skip=[tmp_path / "own"]) == [tmp_path / name for name in images]


@pytest.mark.parametrize(
    ("image", "annotation"),
    [
        ("a.jpg", "a.json"),
        ("a.jpg", "a_mask.png"),
        ("12_1.jpg", "12.xml"),
        ("JPEGImages/a.jpg", "Annotations/a.xml"),
        ("images/val/a.jpg", "labels/val/a.txt"),
        ("images/a.jpg", "masks/a.png"),
    ],
)
def test_annotations_are_found_where_tools_put_them(tmp_path, image, annotation):
    touch(tmp_path, image, "other.xml")
    assert annotation_beside(tmp_path / image) is None
    touch(tmp_path, annotation)
    assert annotation_beside(tmp_path / image) == tmp_path / annotation
