from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import mmfish_cli, read_json, refusal

import mmfish
from mmfish.explaining import probe as probing
from mmfish.labels.images import read_image
from mmfish.models.layers import ModulatedDeformConv, SnakeConv
from mmfish.models.layers.defaults import NORM_CFG


@pytest.fixture
def picture(ponds):
    return ponds / "train" / "generated_train_1.jpg"


def test_grad_cam_of_the_detections_own_level_equals_its_equation(trained, picture):
    image = read_image(picture)
    probe, found = probing.Probe(trained, image, 0.001, "cpu"), mmfish.Detector(trained, 0.001)(image)
    assert probe.found.boxes[0] == pytest.approx(found.boxes[0], abs=0.01)
    maps, heat = probe.grad_cams(0)[-1]

    level = [other is maps for other in probe.maps if other.name == "neck"].index(True)
    branch = probing.TorchBackend(trained, "cpu", fused=False).model.bbox_head.head_module.cls_preds[level]
    values = maps.values.detach().requires_grad_()
    logit = branch(values)[0, found.labels[0]].max()
    assert logit.sigmoid().item() == pytest.approx(found.scores[0], rel=1e-3)
    weights = torch.autograd.grad(logit, values)[0][0].mean((1, 2))
    expected = torch.einsum("c,chw->hw", weights, values[0]).relu()
    assert heat == pytest.approx(expected.detach().numpy(), abs=1e-5)


@pytest.mark.parametrize("kind", ["DCN", "x", "y"])
def test_reading_at_the_sampling_points_gives_the_layers_output(kind, trained, picture):
    """The 96 x 80 image becomes 64 x 64, with 5 rows of padding above. These maps have stride 4."""
    probe, maps, outputs = (
        probing.Probe(trained, read_image(picture), None, "cpu"),
        torch.randn(1, 4, 16, 16),
        [],
    )
    layer = ModulatedDeformConv(4, 4) if kind == "DCN" else SnakeConv(4, 4, 9, kind, NORM_CFG)
    convolution = layer if kind == "DCN" else layer.conv
    if kind == "DCN":
        torch.nn.init.normal_(layer.conv_offset.weight, std=0.3)
    convolution.register_forward_hook(lambda *call: outputs.append(call[-1]))
    probe._watch(torch.nn.ModuleDict({"backbone": torch.nn.Identity(), "layer": layer}))
    layer(maps)

    points, regular, weights = probe.taps(probe.deformations[-1], np.array([45.0, 20.0]))
    assert np.abs(points - regular).max() > 1
    grid = torch.tensor((points * (64 / 96, 53 / 80) + (0, 5)) / 32 - 1).float()
    samples = F.grid_sample(maps, grid[None, None], align_corners=False)[0, :, 0] * torch.tensor(weights)
    expected = (convolution.weight.flatten(2) * samples).sum((1, 2)) + (
        0 if kind == "DCN" else convolution.bias
    )
    torch.testing.assert_close(outputs[0][0, :, 4, 7], expected, atol=1e-4, rtol=1e-4)


def test_explain_draws_its_pictures_and_overwrites_nothing(trained, picture, capsys):
    command = ("explain", picture, "--model", trained, "--score-thr", 0.001)
    assert mmfish_cli(*command, "--fish", 2, "--out", "out") == 0
    assert "fish 2" in capsys.readouterr().out
    for name in ("detections", "grad_cam", "feature_maps", "sampling_points"):
        assert cv2.imread(f"out/{name}.png").std() > 10
    assert "nothing is overwritten" in refusal(capsys, *command, "--out", "out")
    assert "has no fish 999" in refusal(capsys, *command, "--fish", 999)
    assert "finds nothing at 500, 500" in refusal(capsys, *command, "--at", 500, 500)


def test_a_test_draws_its_figures(trained):
    assert mmfish_cli("test", "sd_yolov8", trained, "--work-dir", "out") == 0
    names = {path.name for path in Path("out/figures").iterdir()}
    assert {"training.png", "pr_and_f1.png", "confusion_matrix.png", "misses.png"} <= names
    assert [at["epoch"] for at in read_json("out/analysis.json")["history"]] == list(range(1, 71))
