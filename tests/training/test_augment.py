import torch

from thyrofed.training import augment as module
from thyrofed.training.augment import augment, centre


def pixels(count=16):
    return torch.randint(256, (count, 40, 40), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_without_variation_it_is_the_centre_or_its_mirror_image(monkeypatch):
    for name, none in {"ZOOM": 1, "STRETCH": 1, "TURN_DEGREES": 0, "SHIFT": 0, "GAMMA": 1, "GAIN": 1}.items():
        monkeypatch.setattr(module, name, none)
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        varied = augment(pixels(), 32)
    still = centre(pixels(), 32)
    same, mirrored = ((varied - x).abs().amax((1, 2, 3)) < 1e-4 for x in (still, still.flip(-1)))
    assert (same ^ mirrored).all()
    assert same.any()
    assert mirrored.any()


def test_no_picture_depends_on_another():
    changed, results = pixels(), []
    changed[0] = 0
    for batch in (pixels(), changed):
        torch.manual_seed(0)
        results.append(augment(batch, 32))
    assert torch.equal(results[0][1:], results[1][1:])
    assert 0 <= results[0].min() < results[0].max() <= 1
