import pytest
import torch
from helpers import build_detector, disturbed
from mmengine.hub import get_config

from mmfish.engine.building import build_model
from mmfish.engine.checkpoints import Checkpoint
from mmfish.engine.weights import transfer
from mmfish.errors import InputError


def checkpoint_of(model, classes=()):
    return Checkpoint(
        "old.pth", {"state_dict": model.state_dict(), "meta": {"dataset_meta": {"classes": classes}}}
    )


def stock_yolov8(size):
    cfg = get_config(f"mmyolo::yolov8/yolov8_{size}_syncbn_fast_8xb16-500e_coco.py")
    return disturbed(build_model(cfg.model, "mmyolo", "stock")).eval()


def test_a_dcn_starts_as_the_plain_convolution_it_came_from():
    old = stock_yolov8("n")
    new = build_detector(
        "sd_yolov8", **{"model.backbone.plugins": None, "model.backbone.spp_cfg": None}
    ).eval()
    transfer(new, checkpoint_of(old), ["fish"])
    images = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(new.backbone(images)[1:], old.backbone(images), atol=1e-4, rtol=1e-4)


def test_layers_keep_their_stride():
    old, new = stock_yolov8("n"), build_detector("dd_iyolov8")
    finest = new.bbox_head.head_module.reg_preds[0][1].conv.weight.clone()
    assert 0.5 < transfer(new, checkpoint_of(old), "abc") < 1
    for level in range(3):
        pair = (
            model.bbox_head.head_module.reg_preds[at].state_dict()
            for model, at in ((new, level + 1), (old, level))
        )
        torch.testing.assert_close(*pair)
    assert torch.equal(new.bbox_head.head_module.reg_preds[0][1].conv.weight, finest)
    assert torch.equal(new.neck.downsample_layers[2].conv.weight, old.neck.downsample_layers[1].conv.weight)
    snake, plain = new.neck.top_down_layers[0].blocks[0].conv2, old.neck.top_down_layers[0].blocks[0].conv2
    assert torch.equal(snake.plain.conv.weight, plain.conv.weight)


def test_class_outputs_follow_their_names():
    old, new = build_detector("dd_iyolov8"), build_detector("dd_iyolov8")
    source, target = (model.bbox_head.head_module.cls_preds[1][2].weight for model in (old, new))
    fresh = target[1].clone()
    transfer(new, checkpoint_of(old, ["fish", "eel", "ray"]), ["Ray", "crab", "fish"])
    assert torch.equal(target, torch.stack([source[2], fresh, source[0]]))


def test_sd_gives_dd_every_layer_that_fits():
    old, new = disturbed(build_detector("sd_yolov8")), build_detector("dd_iyolov8")
    assert 0.5 < transfer(new, checkpoint_of(old, ["fish"]), ["dead fish", "branch", "ripple"]) < 0.95
    deformable, plain = (model.backbone.stage2[1].blocks[0].conv2.conv.weight for model in (old, new))
    assert torch.equal(plain, deformable / 2)
    assert torch.equal(new.backbone.stem.bn.running_var, old.backbone.stem.bn.running_var)


@pytest.mark.parametrize("other", [lambda: torch.nn.Linear(2, 2), lambda: stock_yolov8("s")])
def test_another_model_is_refused(other):
    with pytest.raises(InputError, match=r"old\.pth: is a checkpoint of another model"):
        transfer(build_detector("sd_yolov8"), checkpoint_of(other()), ["fish"])
