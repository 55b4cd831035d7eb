"""One suite for both papers' models."""

import pytest
import torch
from helpers import MODEL_NAMES, build_detector, disturbed, needs_compiled, needs_cuda

from mmfish.models.size import measure

CLASSES = "model.bbox_head.head_module.num_classes"
NO_DCN, NO_BAM, NO_LSKA = ({f"model.backbone.{key}": None} for key in ("block_cfg", "plugins", "spp_cfg"))
THREE_LEVELS = {
    "model.backbone.out_indices": (2, 3, 4),
    "model.neck.in_channels": [256, 512, 1024],
    "model.bbox_head.head_module.in_channels": [256, 512, 1024],
    "model.bbox_head.head_module.featmap_strides": [8, 16, 32],
}
BATCH = {
    "bboxes_labels": torch.tensor(
        [[0, 0, 2, 3, 120, 125], [1, 0, 9, 9, 70, 80], [1, 0, 90, 90, 120, 126], [2, 0, 5, 5, 19, 17.0]]
    )
}


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("sd_yolov8", {}, 3_524_327),
        ("sd_yolov8", {CLASSES: 7}, 3_524_327 + 6 * 132),
        ("sd_yolov8", {"model.neck.wide_downsample": False}, 3_287_335),
        ("sd_yolov8", NO_DCN | NO_BAM | NO_LSKA, 3_163_668),
        ("sd_yolov8", NO_BAM | NO_LSKA, 3_245_478),
        ("sd_yolov8", NO_DCN | NO_LSKA, 3_169_621),
        ("sd_yolov8", NO_DCN | NO_BAM, 3_436_564),
        ("dd_iyolov8", {}, 3_542_888),
        ("dd_iyolov8", NO_BAM, 3_542_780),
        ("dd_iyolov8", NO_BAM | THREE_LEVELS, 3_592_985),
        ("dd_iyolov8", NO_BAM | THREE_LEVELS | {"model.neck.block_cfg": None}, 3_011_417),
    ],
)
def test_parameter_counts(name, options, count):
    assert sum(parameter.numel() for parameter in build_detector(name, **options).parameters()) == count


def test_flops_are_the_papers_plus_the_deformable_convolutions():
    size = measure(build_detector("sd_yolov8"), 640)
    by_hand = 2 * 9 * (16**2 * 160**2 + 2 * 32**2 * 80**2 + 2 * 64**2 * 40**2 + 128**2 * 20**2)
    assert size.deformable_gflops == pytest.approx(by_hand / 1e9)
    assert (round(size.gflops - size.deformable_gflops, 1), round(size.gflops, 1)) == (12.7, 13.4)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_parameter_gets_a_gradient(name):
    model = build_detector(name)
    sum(model(torch.rand(3, 3, 128, 128), BATCH, mode="loss").values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    # A level without a positive point has nothing to teach its box branch.
    still = [
        name
        for name, parameter in model.named_parameters()
        if not parameter.grad.any() and parameter.ndim > 1
    ]
    assert [name for name in still if "reg_preds" not in name] == []


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_in_eval_mode_an_image_does_not_depend_on_its_batch(name):
    model, images = disturbed(build_detector(name)).double().eval(), torch.randn(3, 3, 64, 96).double()
    with torch.no_grad():
        together, alone = model.extract_feat(images), model.extract_feat(images[1:2])
    torch.testing.assert_close([level[1:2] for level in together], list(alone))


def test_initial_weights():
    model = build_detector("sd_yolov8")
    model.init_weights()
    offsets = [value for name, value in model.named_parameters() if "conv_offset" in name]
    assert len(offsets) == 12
    assert not any(value.any() for value in offsets)
    weight = model.bbox_head.head_module.reg_preds[0][0].conv.weight
    assert 0.99 < weight.abs().max() * weight[0].numel() ** 0.5 <= 1  # PyTorch's default bound
    assert model.bbox_head.head_module.cls_preds[0][-1].bias.exp().item() == pytest.approx(5 / 160**2)


@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("kernel", ["torchvision", pytest.param("mmcv", marks=needs_compiled)])
def test_a_whole_channels_last_model_through_the_gpu_kernels(name, kernel, monkeypatch):
    model, images = (
        disturbed(build_detector(name)).to(memory_format=torch.channels_last),
        torch.rand(3, 3, 64, 64),
    )
    with torch.no_grad():
        expected = model.extract_feat(images)
        monkeypatch.setenv("MMFISH_KERNEL", kernel)
        torch.testing.assert_close(model.extract_feat(images), expected, atol=5e-3, rtol=5e-3)
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(model(images, BATCH, mode="loss").values())
    assert loss.item() == pytest.approx(sum(model(images, BATCH, mode="loss").values()).item(), rel=0.15)


@needs_cuda
@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_cuda_gives_the_loss_of_the_cpu(name, dtype):
    model, images = build_detector(name), torch.rand(3, 3, 128, 128)
    expected = sum(model(images, BATCH, mode="loss").values()).item()
    with torch.autocast("cuda", dtype):
        losses = model.cuda()(images.cuda(), {"bboxes_labels": BATCH["bboxes_labels"].cuda()}, mode="loss")
    sum(losses.values()).backward()
    assert sum(losses.values()).item() == pytest.approx(expected, rel=0.15)
