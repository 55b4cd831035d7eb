"""mmfish inside other people's configs and scripts, each in a fresh process and another folder."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from helpers import ROOT, mmfish_cli, python, read_json

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.labels.ponds import CLASSES

COMMON = """
custom_imports = dict(imports=['mmfish'])

def _loader(split, pipeline):
    dataset = dict(data_root={root!r}, metainfo=dict(classes={classes!r}), pipeline=pipeline,
                   ann_file=split + '/annotations.json', data_prefix=dict(img=split))
    return dict(batch_size=5, num_workers=0, persistent_workers=False, dataset=dataset)

_load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True),
         dict(type='mmdet.Resize', scale=(64, 64)), dict(type='mmdet.PackDetInputs')]
train_dataloader, val_dataloader = _loader('train', _load), _loader('val', _load)
del _loader
val_evaluator = dict(ann_file={root!r} + '/val/annotations.json')
train_cfg = dict(max_epochs=1, val_interval=1)
default_hooks = dict(checkpoint=dict(interval=1, save_best=None))
"""
STOCK = {
    "mmyolo": """
_base_ = 'mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py'
model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type='mmfish.BAM'), stages=(False, True, False, False))]),
    bbox_head=dict(head_module=dict(num_classes=4), loss_bbox=dict(type='mmfish.InnerMPDIoULoss')),
    train_cfg=dict(assigner=dict(num_classes=4)))
""",
    "mmdet": """
_base_ = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'
param_scheduler = [dict(type='MultiStepLR', milestones=[8])]
model = dict(
    backbone=dict(init_cfg=None, depth=50, base_channels=8, zero_init_residual=False, plugins=[
        dict(cfg=dict(type='mmfish.BAM'), stages=(False, True, False, False), position='after_conv3'),
        dict(cfg=dict(type='mmfish.HAM'), stages=(False, False, False, True), position='after_conv3')]),
    neck=dict(in_channels=[32, 64, 128, 256], out_channels=16),
    bbox_head=dict(num_classes=4, in_channels=16, feat_channels=16))
""",
}
OWN_DATASET = """
custom_imports = dict(imports=['mmfish'])
_load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True)]
_train = [*_load, dict(type='Mosaic', img_scale=(32, 32), pre_transform=_load),
          dict(type='mmfish.SigmoidContrast'), dict(type='mmdet.PackDetInputs')]
_keys = ('img_id', 'img_path', 'instances', 'ori_shape', 'img_shape', 'scale_factor', 'pad_param')
_val = [_load[0], dict(type='mmfish.Letterbox', img_size=64),
        dict(type='mmdet.PackDetInputs', meta_keys=_keys)]
_dataset = dict(_delete_=True, type='mmfish.FishDataset', data_root='voc')
_loader = dict(batch_size=5, num_workers=0, persistent_workers=False)
train_dataloader = dict(_loader, dataset=dict(_dataset, split='train', pipeline=_train))
val_dataloader = dict(_loader, dataset=dict(_dataset, split='val', test_mode=True, pipeline=_val))
val_evaluator = dict(_delete_=True, type='mmfish.FishMetric')
train_cfg = dict(max_epochs=1, val_interval=1)
"""


def script(package, name):
    return Path(find_spec(package).origin).parent / ".mim" / "tools" / name


@pytest.mark.parametrize("package", STOCK)
def test_a_stock_config_with_one_of_our_blocks_trains_and_resumes(package, ponds, tmp_path):
    (tmp_path / "mine.py").write_text(STOCK[package] + COMMON.format(root=str(ponds), classes=CLASSES))
    command = (script(package, "train.py"), "mine.py", "--work-dir", "out")
    assert "Epoch(val) [1]" in python(*command)
    assert "resumed epoch: 1" in python(*command, "--resume", "--cfg-options", "train_cfg.max_epochs=2")
    first, second = (read_checkpoint(f"out/epoch_{epoch}.pth")["state_dict"] for epoch in (1, 2))
    name = next(name for name in first if name.endswith("excite.bias"))
    assert not torch.equal(first[name], second[name])


def test_our_command_runs_a_stock_config_without_executing_its_checkpoint(ponds, tmp_path):
    (tmp_path / "mine.py").write_text(STOCK["mmdet"] + COMMON.format(root=str(ponds), classes=CLASSES))
    python("-m", "mmfish", "train", "mine.py")
    content = read_checkpoint(path := "work_dirs/mine/run1/epoch_1.pth")
    content["meta"]["config"] = "ran = open('ran', 'w').close()"
    torch.save(content, path)
    resume = ("--resume", "--work-dir", "work_dirs/mine/run1", "--cfg-options", "train_cfg.max_epochs=2")
    assert "resumed epoch: 1" in python("-m", "mmfish", "train", "mine.py", *resume)
    assert not Path("ran").exists()


def test_our_config_trains_through_mmyolos_script(ponds):
    settings = (f"data={ponds}", "epochs=1", "img_size=64", "batch_size=5", "device=cpu")
    command = (script("mmyolo", "train.py"), ROOT / "configs/dd_iyolov8.py", "--cfg-options", *settings)
    python(*command)
    assert read_json("work_dirs/dd_iyolov8/run1/metrics.json")["per_class"].keys() == set(CLASSES)


@pytest.mark.parametrize("ours_first", [True, False])
def test_builds_in_a_fresh_process_before_and_after_an_mmdet_model(ours_first):
    ours = f"MODELS.build(Config.fromfile({str(ROOT / 'configs/sd_yolov8.py')!r}).model)"
    theirs = "init_default_scope('mmdet') or MODELS.build(dict(type='ResNet', depth=18))"
    steps = [ours, theirs] if ours_first else [theirs, ours]
    imports = "import mmfish; from mmengine import MODELS, Config, init_default_scope"
    output = python("-c", "\n".join([imports, *(f"print(type({step}).__name__)" for step in steps)]))
    assert {"YOLODetector", "ResNet"} <= set(output.split())


def test_mmdetections_inferencer_gives_our_detections(trained, ponds):
    code = f"""
from mmdet.apis import DetInferencer
inferencer = DetInferencer(weights={str(trained)!r}, device='cpu', show_progress=False)
image = {str(ponds / "val/generated_val_1.jpg")!r}
inferencer(image, out_dir='out', no_save_pred=False, no_save_vis=True)
"""
    python("-c", code)
    assert mmfish_cli("test", "sd_yolov8", trained, "--json-prefix", "ours", "--device", "cpu") == 0
    theirs, ours = read_json("out/preds/generated_val_1.json"), read_json("ours.bbox.json")[0]
    expected = [ours["score"], *ours["bbox"][:2]]
    assert [theirs["scores"][0], *theirs["bboxes"][0][:2]] == pytest.approx(expected, rel=1e-3)


def test_import_and_help_load_no_torch():
    code = "import sys, mmfish.cli, mmfish.labels.related; mmfish.cli._parser(); print(*sys.modules)"
    assert not {"torch", "mmcv", "mmengine"} & set(python("-c", code).split())


def test_our_dataset_feeds_mmyolos_own_mosaic(ponds, tmp_path):
    assert mmfish_cli("data", "convert", ponds, "--to", "voc", "--out", "voc") == 0
    (tmp_path / "mine.py").write_text(STOCK["mmyolo"] + OWN_DATASET)
    assert "mAP50_95" in python(script("mmyolo", "train.py"), "mine.py")
