import os

import pytest
import torch
from helpers import TINY, mmfish_cli
from hypothesis import HealthCheck, settings
from video_helpers import write_blob_model

from mmfish.labels.ponds import generate_ponds

# Triton reads this when it is first imported, which torch may do.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _seeded_in_an_empty_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def ponds(tmp_path_factory):
    return generate_ponds(tmp_path_factory.mktemp("data") / "ponds", train=10, val=5, size=(96, 80))


@pytest.fixture(scope="session")
def finished_run(ponds, tmp_path_factory):
    """Three epochs of SD-YOLOv8, with every epoch's checkpoint. Mosaic closes for the last."""
    folder = tmp_path_factory.mktemp("runs") / "sd"
    keep_all = "default_hooks.checkpoint.max_keep_ckpts=-1"
    command = ("train", "sd_yolov8", "--data", ponds, *TINY, "--epochs", 3, "--work-dir", folder)
    assert mmfish_cli(*command, "--cfg-options", keep_all) == 0
    return folder


@pytest.fixture(scope="session")
def trained(ponds, tmp_path_factory):
    """A checkpoint that finds some fish: scores that are equal because they are zero would prove nothing."""
    folder = tmp_path_factory.mktemp("runs") / "trained"
    quick_norms = (
        f"model.{part}.norm_cfg.{setting}"
        for part in ("backbone", "neck", "bbox_head.head_module")
        for setting in ("type=BN", "eps=0.001", "momentum=0.3")
    )
    hurried = (
        *("optim_wrapper.nominal_batch_size=10", "default_hooks.param_scheduler.min_warmup_iters=0"),
        *("train_cfg.val_interval=99", "default_hooks.checkpoint.interval=99"),
        *("train_dataloader.dataset.pipeline.0.plain_epochs=99", *quick_norms),
    )
    command = ("train", "sd_yolov8_tuned", "--data", ponds, *TINY, "--batch-size", 10, "--epochs", 70)
    command += ("--no-amp", "--work-dir", folder)
    assert mmfish_cli(*command, "--cfg-options", *hurried) == 0
    return folder / "best.pth"


@pytest.fixture(scope="session")
def blob_model(tmp_path_factory):
    return write_blob_model(tmp_path_factory.mktemp("models") / "blobs.onnx")
