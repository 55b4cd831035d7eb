import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TINY, assert_same_training_state, mmfish_cli, refusal

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.datasets import FishDataset
from mmfish.datasets.sampler import Draw
from mmfish.engine import teacher
from mmfish.engine.hooks.teacher import RunningRegression, collate_with_pieces, features_at, lesson


@pytest.fixture(scope="module")
def tiny_teacher(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=1, image_size=56
    )
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("teacher"))
    return folder


@pytest.fixture
def ramps():
    """Images whose colour says which one they are, and where in it a pixel lies."""
    for name in ("images", "labels"):
        Path("ramps", name).mkdir(parents=True)
    for index, (height, width) in enumerate([(96, 128), (128, 72), (64, 64), (40, 128)]):
        rows, columns = np.indices((height, width)) + 0.5
        colours = [columns * 250 / width, rows * 250 / height, np.full_like(rows, 60 * index)]
        cv2.imwrite(f"ramps/images/{index}.png", np.dstack(colours).round().astype(np.uint8))
        Path(f"ramps/labels/{index}.txt").write_text("0 0.3 0.6 0.2 0.3")
    Path("ramps/classes.txt").write_text("fish")
    return "ramps"


@pytest.mark.parametrize("direction", ["horizontal", "vertical", "diagonal"])
def test_a_cell_gets_the_tokens_of_the_pixels_that_it_shows(ramps, direction):
    pipeline = [
        {"type": "mmfish.MosaicAffine", "img_size": 128, "pasted": 6},
        {"type": "mmdet.RandomFlip", "prob": 0.5, "direction": direction},
        {"type": "mmdet.PackDetInputs", "meta_keys": ("pieces", "flip_direction")},
    ]
    dataset = FishDataset(ramps, pipeline=pipeline)
    paths = {index: dataset.get_data_info(index)["img_path"] for index in range(3)}  # the last has no tokens
    maps = {index: torch.from_numpy(cv2.imread(path)).permute(2, 0, 1) for index, path in paths.items()}
    batch = collate_with_pieces([dataset[Draw(seed, 0, seed % 4)] for seed in range(12)])
    cells, targets = lesson(batch, batch["drawn"], maps)
    centres = F.avg_pool2d(batch["inputs"][..., 3:, 3:].float(), 2, 8)
    errors = (centres[cells[:, 0], :, cells[:, 2], cells[:, 1]] - targets).abs().amax(1)
    assert len(cells) > 1000 and (errors < 3).float().mean() > 0.93  # the rest lie on seams
    assert targets[:, 2].max().item() == pytest.approx(120, abs=0.1)


def test_features_come_from_the_cells_of_each_level():
    levels = [torch.randn(2, 3, side, side) for side in (8, 4, 2)]
    cells = torch.stack([torch.randint(high, (50,)) for high in (2, 8, 8)], 1)
    stacked = torch.cat([F.interpolate(level, 8) for level in levels], 1)
    torch.testing.assert_close(features_at(levels, cells), stacked[cells[:, 0], :, cells[:, 2], cells[:, 1]])


def test_the_loss_is_the_residual_of_least_squares_and_cannot_be_fitted_by_heart():
    features = torch.randn(500, 6) + 3
    targets = features @ torch.randn(6, 4) + 2 * torch.randn(500, 4)
    residual = np.linalg.lstsq(np.c_[features, np.ones(500)], targets.numpy(), rcond=None)[1].sum()
    share = RunningRegression().unexplained_share(features, targets)
    assert share.item() == pytest.approx(residual / targets.numpy().var(0).sum() / 500, abs=1e-3)
    regression = RunningRegression()
    shares = [regression.unexplained_share(torch.randn(20, 20), torch.randn(20, 4)) for _ in range(20)]
    assert shares[0] < 0.1 and shares[-1] > 0.7


def test_the_tokens_are_the_teachers_up_to_a_linear_map(tiny_teacher, ramps, monkeypatch):
    from transformers import Dinov2Model

    monkeypatch.setattr(teacher, "_IMAGES_FOR_COMPONENTS", 2)
    dataset = FishDataset(ramps)
    maps = teacher.describe_images(str(tiny_teacher), dataset, torch.device("cpu"))
    assert [maps[index].shape[1:] for index in range(4)] == [(27, 36), (36, 20), (36, 36), (11, 36)]
    rgb = cv2.resize(cv2.imread("ramps/images/0.png"), (504, 378))[..., ::-1] / 255
    pixels = torch.tensor((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).permute(2, 0, 1).float()
    tokens = Dinov2Model.from_pretrained(tiny_teacher)(pixels[None]).last_hidden_state[0, 1:]
    assert RunningRegression().unexplained_share(maps[0].flatten(1).T.float(), tokens) < 0.005
    monkeypatch.setattr(teacher, "_MOST_IMAGES", 3)
    assert len(teacher.describe_images(str(tiny_teacher), dataset, torch.device("cpu"))) == 3


def test_a_taught_run_learns_otherwise_resumes_exactly_and_is_tested_without_its_teacher(
    tiny_teacher, ponds, capsys
):
    shutil.copytree(tiny_teacher, "teacher")
    command = ("train", "yolov8n_tuned", "--data", ponds, *TINY, "--epochs", 2)
    taught = ("--cfg-options", "teacher=teacher", "default_hooks.checkpoint.max_keep_ckpts=-1")
    assert mmfish_cli(*command, "--work-dir", "plain") == 0
    assert mmfish_cli(*command, "--work-dir", "whole", *taught) == 0
    plain, whole = (read_checkpoint(f"{run}/best.pth")["state_dict"] for run in ("plain", "whole"))
    assert plain.keys() == whole.keys()
    assert not torch.equal(plain["backbone.stem.conv.weight"], whole["backbone.stem.conv.weight"])

    Path("cut").mkdir()
    shutil.copy("whole/epoch_1.pth", "cut")
    assert "another recipe" in refusal(capsys, *command, "--work-dir", "cut", "--resume")
    assert mmfish_cli("train", "whole/config.py", "--work-dir", "cut", "--resume", "--device", "cpu") == 0
    assert_same_training_state("cut/epoch_2.pth", "whole/epoch_2.pth")
    shutil.rmtree("teacher")
    assert mmfish_cli("test", "whole/config.py", "whole/best.pth", "--no-figures") == 0


@pytest.mark.parametrize(
    ("config", "option", "cause"),
    [
        ("yolov8n_tuned", "seed=0", "other: is not a DINOv2 model that loads: it is a bert"),
        ("yolov8n_tuned", "train_dataloader.dataset.pipeline.1.type=mmdet.Rotate", "pipeline's step Rotate"),
        ("baselines/yolov5n", "seed=0", "a teacher needs mmfish.P2Head"),
    ],
)
def test_what_cannot_teach_or_be_taught_is_refused(tiny_teacher, ponds, capsys, config, option, cause):
    Path("other").mkdir()
    Path("other/config.json").write_text('{"model_type": "bert"}')
    command = ("train", config, "--data", ponds, *TINY, "--work-dir", "run")
    assert cause in refusal(capsys, *command, "--cfg-options", "teacher=other", option)
    assert not any(Path("run").glob("*.p*"))
