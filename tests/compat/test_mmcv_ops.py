"""mmcv's wrappers against plain forms. On the compiled stack this checks the tests themselves."""

import pytest
import torch
import torchvision.ops
from helpers import disturbed, needs_portable
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from mmfish.compat.stack import has_compiled_mmcv
from mmfish.errors import InputError


def assert_same_with_gradients(actual, expected, leaves):
    slope = torch.randn_like(expected)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    gradients = [
        torch.autograd.grad(output, leaves, slope, retain_graph=True) for output in (actual, expected)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_a_compiled_extension_is_never_replaced():
    import mmcv._ext

    assert mmcv._ext.__file__.endswith("mmcv_ext.py") != has_compiled_mmcv()


def test_nms():
    boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [5, 0, 15, 10], [0, 0, 10, 10.0]])
    scores, labels = torch.tensor([0.8, 0.9, 0.7, 0.6]), torch.tensor([0, 0, 0, 1])
    assert ops.batched_nms(boxes, scores, labels, {"type": "nms", "iou_threshold": 0.5})[1].tolist() == [
        1,
        2,
        3,
    ]


def test_roi_align():
    image, rois = (
        torch.randn(2, 3, 9, 9, requires_grad=True),
        torch.tensor([[0, 1.2, 2, 13, 15], [1, 0, 0, 9, 7.5]]),
    )
    expected = torchvision.ops.roi_align(image, rois, (3, 2), 0.5, 0, aligned=True)
    assert_same_with_gradients(ops.RoIAlign((3, 2), 0.5)(image, rois), expected, [image])


@needs_portable
def test_focal_loss():
    logits, labels = torch.randn(6, 3, requires_grad=True), torch.tensor([0, 1, 2, 3, 3, 1])
    expected = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3], reduction="none")
    assert_same_with_gradients(
        ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, "none"), expected, [logits]
    )


@pytest.mark.parametrize("modulated", [True, False])
def test_deformable_convolutions(modulated):
    layer = disturbed((ops.ModulatedDeformConv2dPack if modulated else ops.DeformConv2dPack)(4, 6, 3, 2, 1))
    image = torch.randn(2, 4, 9, 7, requires_grad=True)
    predicted = layer.conv_offset(image)
    extra = {"bias": layer.bias, "mask": predicted[:, 18:].sigmoid()} if modulated else {}
    expected = torchvision.ops.deform_conv2d(
        image, predicted[:, :18], layer.weight, stride=2, padding=1, **extra
    )
    assert_same_with_gradients(layer(image), expected, [image, *layer.parameters()])


@needs_portable
def test_any_other_operator_names_the_cure():
    with pytest.raises(InputError, match=r"'box_iou_rotated' needs a compiled mmcv.*conda-forge"):
        ops.box_iou_rotated(torch.rand(1, 5), torch.rand(1, 5))
