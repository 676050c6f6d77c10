import pytest
import torch

from thyrofed.systems.ptc_mas import mosaic


@pytest.mark.parametrize("seed", range(12))
def test_boxes_stay_on_their_nodules_on_every_grid(seed, monkeypatch):
    monkeypatch.setattr(mosaic, "MOSAIC_SHARE", seed % 2)
    monkeypatch.setattr(mosaic, "LEAST_VISIBLE", 0)
    torch.manual_seed(seed)
    images, truths = torch.zeros(5, 1, 128, 128), []
    for image in images:
        x, y = (4 * torch.randint(2, 18, (2,))).tolist()
        image[:, y : y + 32, x : x + 48] = 1
        truths.append(torch.tensor([[x, y, x + 48, y + 32]]) / 128)
    (fine, coarse), moved = mosaic.vary([images, images[..., ::4, ::4]], truths)
    assert (fine - images).abs().mean() > 0.02
    assert (torch.nn.functional.avg_pool2d(fine, 4) - coarse).abs().mean() < 0.02
    for image, boxes in zip(fine, moved, strict=True):
        painted = torch.zeros(128, 128, dtype=torch.bool)
        for x0, y0, x1, y1 in (boxes * 128).round().int().tolist():
            painted[y0:y1, x0:x1] = True
        assert (painted != (image[0] > 0.5)).sum() <= 90
