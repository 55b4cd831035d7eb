import math

import pytest
import torch
import torchvision.ops
from hypothesis import given
from hypothesis import strategies as st

from mmfish.registry import MODELS

NAMES = ["GIoU", "CIoU", "EIoU", "SIoU", "MPDIoU", "InnerIoU", "InnerMPDIoU"]
WIDTH, HEIGHT = 640, 384


def build(name, **options):
    size = {"img_size": (WIDTH, HEIGHT)} if "MPD" in name else {}
    return MODELS.build({"type": f"mmfish.{name}Loss", "reduction": "none", **size, **options})


def boxes(count):
    corner = torch.rand(count, 2, dtype=torch.double) * 100
    return torch.cat([corner, corner + 1 + torch.rand(count, 2, dtype=torch.double) * 80], 1)


def equation(name, pred, truth):
    (x1, y1, x2, y2), (a1, b1, a2, b2) = pred, truth
    w, h, wg, hg = x2 - x1, y2 - y1, a2 - a1, b2 - b1
    dx, dy = (x1 + x2 - a1 - a2) / 2, (y1 + y2 - b1 - b2) / 2
    cw, ch, rho2 = max(x2, a2) - min(x1, a1), max(y2, b2) - min(y1, b1), dx**2 + dy**2

    def overlap_and_union(r):
        across = min(dx + r * w / 2, r * wg / 2) - max(dx - r * w / 2, -r * wg / 2)
        down = min(dy + r * h / 2, r * hg / 2) - max(dy - r * h / 2, -r * hg / 2)
        overlap = across.clamp(min=0) * down.clamp(min=0)
        return overlap, r * r * (w * h + wg * hg) - overlap

    iou, inner = (torch.div(*overlap_and_union(r)) for r in (1, 0.7))
    corners = ((x1 - a1) ** 2 + (y1 - b1) ** 2 + (x2 - a2) ** 2 + (y2 - b2) ** 2) / (WIDTH**2 + HEIGHT**2)
    v = 4 / math.pi**2 * (torch.atan(wg / hg) - torch.atan(w / h)) ** 2
    gamma = 2 - torch.sin(2 * torch.asin(abs(dy) / rho2.sqrt()))
    distance = 2 - torch.exp(-gamma * (dx / cw) ** 2) - torch.exp(-gamma * (dy / ch) ** 2)
    shape = sum((1 - torch.exp(-abs(a - b) / max(a, b))) ** 4 for a, b in ((w, wg), (h, hg)))
    return (
        1
        - {
            "GIoU": iou - (cw * ch - overlap_and_union(1)[1]) / (cw * ch),
            "CIoU": iou - rho2 / (cw**2 + ch**2) - (v / (1 - iou + v)).item() * v,
            "EIoU": iou - rho2 / (cw**2 + ch**2) - (w - wg) ** 2 / cw**2 - (h - hg) ** 2 / ch**2,
            "SIoU": iou - (distance + shape) / 2,
            "MPDIoU": iou - corners,
            "InnerIoU": inner,
            "InnerMPDIoU": inner - corners,
        }[name]
    )


@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_equal_the_equations(name):
    pred, truth = boxes(40).requires_grad_(), boxes(40)
    actual = build(name)(pred, truth)
    expected = torch.stack([equation(name, *pair) for pair in zip(pred, truth, strict=True)])
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss.sum(), pred) for loss in (actual, expected)), atol=1e-6, rtol=0
    )


def test_giou_and_ciou_equal_torchvisions():
    pred, truth = boxes(50).float(), boxes(50).float()
    torch.testing.assert_close(
        build("GIoU")(pred, truth), torchvision.ops.generalized_box_iou_loss(pred, truth)
    )
    torch.testing.assert_close(build("CIoU")(pred, truth), torchvision.ops.complete_box_iou_loss(pred, truth))


def test_inner_mpdiou_at_ratio_one_is_mpdiou():
    pred, truth = boxes(50), boxes(50)
    torch.testing.assert_close(build("InnerMPDIoU", ratio=1)(pred, truth), build("MPDIoU")(pred, truth))


@given(name=st.sampled_from(NAMES), seed=st.integers(0, 999), shift=st.floats(-300, 300))
def test_zero_on_equal_boxes_symmetric_and_unmoved_by_a_shift(name, seed, shift):
    torch.manual_seed(seed)
    loss, pred, truth = build(name), boxes(8), boxes(8)
    assert loss(truth, truth).abs().max() < 1e-6 < loss(pred, truth).min()
    torch.testing.assert_close(loss(truth + shift, pred + shift), loss(pred, truth))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_finite_on_large_and_on_zero_area_boxes(name, dtype):
    pred = torch.tensor(
        [[0, 0, 640, 640], [5, 5, 5, 5], [5, 5, 5, 5], [1, 2, 9, 2]], dtype=dtype, requires_grad=True
    )
    truth = torch.tensor([[600, 600, 640, 640], [5, 5, 5, 5], [0, 0, 9, 9], [3, 1, 3, 8]], dtype=dtype)
    loss = build(name)(pred, truth)
    assert loss.dtype == torch.float32
    assert loss.isfinite().all()
    assert loss[0].item() == pytest.approx(
        equation(name, pred[0].double(), truth[0].double()).item(), rel=1e-4
    )
    if dtype != torch.float16:
        assert torch.autograd.grad(loss.sum(), pred)[0].isfinite().all()


@pytest.mark.parametrize("name", NAMES)
def test_no_boxes_give_zero(name):
    assert build(name, reduction="mean")(torch.zeros(0, 4), torch.zeros(0, 4)) == 0


def test_weights_and_reductions_follow_mmdetection():
    from mmdet.models.losses import GIoULoss

    pred, truth, weight = boxes(9).float(), boxes(9).float(), torch.rand(9, 4)
    ours, theirs = build("GIoU", reduction="mean", loss_weight=2), GIoULoss(loss_weight=2)
    for options in (
        {},
        {"weight": weight, "avg_factor": 3},
        {"weight": weight[:, 0], "reduction_override": "sum"},
    ):
        torch.testing.assert_close(ours(pred, truth, **options), theirs(pred, truth, **options))


def test_centre_and_size_boxes_as_yolov5_passes_them():
    pred, truth = boxes(9), boxes(9)
    as_centres = (torchvision.ops.box_convert(box, "xyxy", "cxcywh") for box in (pred, truth))
    loss, similarity = build("SIoU", bbox_format="xywh", return_iou=True)(*as_centres)
    torch.testing.assert_close([loss, 1 - similarity], [build("SIoU")(pred, truth)] * 2)


def test_mpdiou_never_guesses_the_image_size():
    with pytest.raises(ValueError, match="needs img_size"):
        build("InnerMPDIoU", img_size=None)(boxes(1), boxes(1))
