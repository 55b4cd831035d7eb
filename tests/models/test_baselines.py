"""The baselines and the ablations."""

import shutil

import numpy as np
import pytest
import torch
from helpers import TINY, build_detector, disturbed, mmfish_cli, read_json, refusal
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmyolo.models import YOLOv5Head, YOLOv7Head
from safetensors.torch import save_file

import mmfish
from mmfish.compat.stock_heads import keep_boxes_in_float32
from mmfish.datasets import Letterbox
from mmfish.engine.building import build_model
from mmfish.engine.config_files import load_config
from mmfish.engine.runner import FishRunner
from mmfish.engine.settings import apply_class_count
from mmfish.labels.ponds import generate_ponds
from mmfish.models.baselines import PSA
from mmfish.study.catalogue import shipped_studies

RESNET_50 = 25_557_032 - 2_049_000  # torchvision's, without its classifier
# At 80 classes, as their sources publish them. Ultralytics also counts the 16 fixed weights of its DFL.
PUBLISHED = {
    "faster_rcnn": pytest.approx(41.75e6, abs=5e3),
    "retinanet": pytest.approx(37.97e6, abs=5e3),
    "ssd": pytest.approx(34.31e6, abs=5e3),
    "centernet": RESNET_50
    + sum(9 * i * o + 16 * o * o + 4 * o for i, o in ((2048, 256), (256, 128), (128, 64)))
    + sum(9 * 64 * 64 + 64 + 65 * outputs for outputs in (80, 2, 2)),
    "yolov4_tiny": 6_056_606,
    "yolov5n": 1_872_157,
    "yolov5s": 7_235_389,
    "yolox_s": pytest.approx(8.97e6, abs=5e3),
    "yolov7": pytest.approx(37.62e6, abs=5e3),
    "yolov7_tiny": pytest.approx(6.23e6, abs=5e3),
    "yolov8n": 3_157_200 - 16,
    "yolov10n": 2_775_520 - 16,
}
ABLATIONS = {
    "sd_modules": (
        1,
        [3_011_027, 3_163_668, 3_245_478, 3_169_621, 3_436_564, 3_251_431, 3_518_374, 3_442_517, 3_524_327],
    ),
    "dd_modules": (3, [3_011_417, 3_592_985, 3_542_780, 3_542_888]),
}
BOXES = torch.tensor([[0, 0, 10, 12, 50, 60], [1, 2, 30, 5, 62, 40.0]])


def parameters(name, classes):
    cfg = load_config(name)
    apply_class_count(cfg, classes)
    return sum(parameter.numel() for parameter in build_model(cfg.model, "mmyolo", name).parameters())


@pytest.fixture(scope="module")
def few_ponds(tmp_path_factory):
    return generate_ponds(tmp_path_factory.mktemp("few") / "ponds", train=2, val=1, size=(120, 50))


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_baseline_has_the_size_of_its_source(name):
    assert parameters(f"baselines/{name}", 80) == PUBLISHED[name]


@pytest.mark.parametrize("study", ABLATIONS)
def test_ablation_sizes(study):
    classes, counts = ABLATIONS[study]
    assert [parameters(name, classes) for name in shipped_studies()[study].configs.values()] == counts


def test_the_loss_rows_differ_in_their_loss_alone():
    for row, name in shipped_studies()["sd_losses"].configs.items():
        expected = load_config(
            "sd_yolov8", {"model.bbox_head.loss_bbox.type": f"mmfish.{row.replace('-', '')}Loss"}
        )
        assert load_config(name).to_dict() == expected.to_dict()


# The rest are wider forms of these, or are trained in other tests.
@pytest.mark.parametrize("name", sorted(PUBLISHED.keys() - {"yolov5s", "yolov7", "yolov8n"}))
def test_a_baseline_trains_and_its_detector_finds_what_its_test_found(name, few_ponds, tmp_path):
    options = ("--cfg-options", "pretrained=False", "val_evaluator.outfile_prefix=found")
    if name == "faster_rcnn":
        options += ("model.train_cfg.rcnn.sampler.num=16", "model.test_cfg.rpn.max_per_img=30")
    flags = ("--data", few_ponds, *TINY, "--epochs", 1, "--work-dir", "run")
    assert mmfish_cli("train", f"baselines/{name}", *flags, *options) == 0
    scores = read_json("run/metrics.json")
    assert (scores["img_size"], len(scores["per_class"])) == (300 if name == "ssd" else 64, 4)

    tested = np.array([[*row["bbox"], row["score"]] for row in read_json("found.bbox.json")]).reshape(-1, 5)
    tested = tested[(tested[:, 2:4] > 0).all(1)]
    found = mmfish.Detector("run/best.pth", 0.001, show_distractors=True)(next(few_ponds.glob("val/*.jpg")))
    shutil.rmtree(tmp_path / "run")
    assert len(found) == len(tested) <= 300
    assert found.scores == pytest.approx(tested[:, 4], abs=1e-4)
    assert (found.boxes >= 0).all()
    assert (found.boxes[:, 2:] <= (120.01, 50.01)).all()


def test_mmdetection_heads_get_their_padding_on_the_right_and_below():
    image = np.full((50, 120, 3), 7, np.uint8)
    fitted = Letterbox(64, square=False, centred=False)({"img": image})
    assert (fitted["img"].shape, fitted["img_shape"]) == ((32, 64, 3), (27, 64))
    assert (fitted["img"][:27] == 7).all()
    for name in ("faster_rcnn", "retinanet", "ssd", "centernet"):
        cfg = load_config(f"baselines/{name}")
        steps = [cfg.val_dataloader.dataset.pipeline[1], cfg.test_dataloader.dataset.pipeline[1]]
        assert [step.centred for step in (*steps, cfg.tta_pipeline[1].transforms[1][0])] == [False] * 3


@pytest.mark.parametrize(("name", "stock"), [("yolov5n", YOLOv5Head), ("yolov7_tiny", YOLOv7Head)])
def test_loss_weights_follow_the_classes_and_the_size(name, stock):
    model = build_detector(f"baselines/{name}", **{"model.bbox_head.head_module.num_classes": 4})
    outputs = model.bbox_head(model.extract_feat(torch.rand(2, 3, 64, 64)))
    metas = [{"batch_input_shape": (64, 64)}] * 2
    plain = stock.loss_by_feat(model.bbox_head, *outputs, BOXES.clone(), metas)
    scaled = model.bbox_head.loss_by_feat(*outputs, BOXES.clone(), metas)
    ratios = {key: (scaled[key] / plain[key]).item() for key in plain}
    assert ratios == pytest.approx({"loss_cls": 4 / 80, "loss_obj": 0.01, "loss_bbox": 1})


def test_stock_heads_place_boxes_in_float32_under_bfloat16():
    model = build_detector("baselines/yolox_s")
    keep_boxes_in_float32(model)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = model.bbox_head(model.extract_feat(torch.rand(2, 3, 64, 64)))
    assert {level.dtype for levels in outputs for level in levels} == {torch.float32}


def test_psa_equals_its_equations():
    block, x = disturbed(PSA(256)).double().eval(), torch.randn(2, 256, 3, 4).double()
    kept, y = block.entry(x).split(128, 1)
    attended, values = [], []
    for head in block.qkv(y).flatten(2).split(128, 1):
        query, key, value = head[:, :32], head[:, 32:64], head[:, 64:]
        weights = (torch.einsum("ncp,ncq->npq", query, key) / 32**0.5).softmax(2)
        attended.append(torch.einsum("npq,ncq->ncp", weights, value))
        values.append(value)
    attended, values = (torch.cat(parts, 1).view_as(y) for parts in (attended, values))
    y = y + block.project(attended + block.position(values))
    torch.testing.assert_close(block(x), block.exit(torch.cat([kept, y + block.feed_forward(y)], 1)))


def test_yolov10_predicts_without_nms_from_a_head_that_does_not_teach_the_backbone():
    model = build_detector("baselines/yolov10n", **{"model.bbox_head.head_module.num_classes": 3})
    losses = model(torch.rand(2, 3, 64, 64), {"bboxes_labels": BOXES}, mode="loss")
    sum(loss for name, loss in losses.items() if name.endswith("one_to_one")).backward(retain_graph=True)
    taught = {name.split(".")[1] for name, value in model.named_parameters() if value.grad is not None}
    assert taught == {"head_module"}
    sum(losses.values()).backward()
    assert all(value.grad is not None for value in model.parameters())
    assert (model.bbox_head.assigner.topk, model.bbox_head.one_to_many.assigner.topk) == (1, 10)

    image, sample = torch.rand(1, 3, 128, 128), DetDataSample(gt_instances=InstanceData())
    with torch.no_grad():
        logits = torch.cat([level.flatten() for level in model.eval()(image)[0]])
        found = model.predict(image, [sample], rescale=False)[0].pred_instances
    torch.testing.assert_close(found.scores, logits.sigmoid().topk(300).values)


def runner_for(name, data, **options):
    return FishRunner.for_purpose(
        load_config(name, {"data": str(data), "img_size": 64, "device": "cpu", **options}), "train"
    )


def test_yolox_follows_the_batch_and_adds_its_l1_loss_when_mosaic_closes(few_ponds):
    narrow = {f"model.{part}.widen_factor": 0.125 for part in ("backbone", "neck", "bbox_head.head_module")}
    runner, uses_l1 = runner_for("baselines/yolox_s", few_ponds, epochs=3, batch_size=2, **narrow), []
    runner.model.bbox_head.register_forward_hook(
        lambda head, *_: uses_l1.append(head.use_bbox_aux) if head.training else None
    )
    runner.train()
    assert uses_l1 == [False, False, True]
    assert {group["initial_lr"] for group in runner.optim_wrapper.optimizer.param_groups} == {0.01 * 2 / 64}


def test_an_imagenet_backbone_comes_from_the_hub(few_ponds, monkeypatch, tmp_path, capsys):
    import huggingface_hub
    from torchvision.models import resnet18

    weights, asked = resnet18().state_dict(), []
    save_file(weights, tmp_path / "model.safetensors")

    def download(repository, filename):
        asked.append(repository)
        return str(tmp_path / filename)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    small = {"model.backbone.depth": 18, "model.neck.in_channels": 512}
    runner = runner_for("baselines/centernet", few_ponds, **small)
    runner.model.init_weights()
    assert asked == ["timm/resnet50.tv_in1k"]
    assert all(
        torch.equal(value, weights[name]) for name, value in runner.model.backbone.state_dict().items()
    )

    (tmp_path / "model.safetensors").unlink()
    flags = ("--data", few_ponds, *TINY, "--cfg-options", *(f"{key}={value}" for key, value in small.items()))
    assert "pretrained=False" in refusal(capsys, "train", "baselines/centernet", *flags)


def test_dropping_distractors_keeps_the_split_that_mmfish_makes(ponds):
    with_them, without = (
        runner_for(name, ponds / "train").plan for name in ("dd_iyolov8", "ablations/dd_no_distractors")
    )
    assert (
        without.classes
        == [name for name in with_them.classes if name not in with_them.distractors]
        != with_them.classes
    )
    assert without.data.made_splits == with_them.data.made_splits is not None
