from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import build_detector, disturbed, mmfish_cli, read_json, refusal
from torchvision.ops import deform_conv2d as reference
from video_helpers import box_of, read_csv

import mmfish
from mmfish.compat.checkpoints import read_checkpoint
from mmfish.engine.config_files import load_config
from mmfish.engine.settings import plain_config
from mmfish.export import tracing
from mmfish.export.network import SparseBoxes
from mmfish.inference import runtimes
from mmfish.labels.images import read_image
from mmfish.labels.ponds import generate_ponds
from mmfish.ops import deform_conv2d

RUNTIMES = runtimes.installed_runtimes()


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("exports") / "sd.onnx"
    assert mmfish_cli("export", trained, "--out", path) == 0
    return path


def untrained(name, like):
    """A checkpoint whose scores and offsets vary, as a trained one's do."""
    content, cfg = read_checkpoint(like), load_config(name)
    model = disturbed(build_detector(name))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.bbox_head(
            model.extract_feat(
                model.data_preprocessor({"inputs": list(torch.randint(255, (4, 3, 128, 128)))})["inputs"]
            )
        )
    count = model.bbox_head.num_classes
    content["state_dict"], content["meta"]["mmfish"]["config"] = model.state_dict(), plain_config(cfg)
    content["meta"]["dataset_meta"] = {"classes": [str(label) for label in range(count)]}
    content["meta"]["mmfish"]["settings"]["img_size"] = 128
    torch.save(content, "model.pth")
    return "model.pth"


def test_the_file_has_only_standard_operators(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert sum(node.op_type == "DeformConv" for node in model.graph.node) == 6


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("threshold", [None, 0.001])
def test_it_finds_what_the_checkpoint_finds(exported, trained, ponds, runtime, threshold):
    ours = mmfish.Detector(exported, threshold, runtime=runtime, show_distractors=True)
    theirs = mmfish.Detector(trained, threshold, "cpu", show_distractors=True)
    assert (ours.classes, ours.distractors, ours.score_thr) == (
        theirs.classes,
        theirs.distractors,
        theirs.score_thr,
    )
    pond, total = read_image(ponds / "train/generated_train_1.jpg"), 0
    for image in (pond, pond[:37], pond[:, :45], np.tile(pond, (2, 3, 1))):
        found, expected = ours(image), theirs(image)
        assert len(found) == len(expected)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
        for box, label in zip(found.boxes[:50], found.labels, strict=False):
            assert np.abs(expected.boxes[expected.labels == label] - box).max(1).min() < 0.05
        total += len(found)
    assert total > 0


def test_predict_gives_the_boxes_of_test(exported, trained, ponds):
    assert (
        mmfish_cli("test", "sd_yolov8", trained, "--json-prefix", "all", "--device", "cpu", "--no-figures")
        == 0
    )
    tested = [one for one in read_json("all.bbox.json") if one["score"] >= 0.02 and min(one["bbox"][2:]) > 0]
    assert tested
    for model in (trained, exported):
        flags = ("--model", model, "--out", model.suffix, "--score-thr", 0.02, "--show-distractors")
        assert mmfish_cli("predict", ponds / "val", *flags, "--device", "cpu") == 0
        boxes = np.array([box_of(row) for row in read_csv(Path(model.suffix, "detections.csv"))])
        boxes[:, 2:] -= boxes[:, :2]
        np.testing.assert_allclose(boxes, [one["bbox"] for one in tested], atol=0.05)


@pytest.mark.parametrize(
    ("runtime", "grid_sample"), [("onnxruntime", True), *((name, False) for name in RUNTIMES)]
)
@pytest.mark.parametrize("kernel", [(3, 3), (1, 9), (9, 1)])
def test_offsets_that_cross_the_border(kernel, runtime, grid_sample):
    padding = (kernel[0] // 2, kernel[1] // 2)

    class Layer(torch.nn.Module):
        convolve = staticmethod(deform_conv2d)

        def __init__(self):
            super().__init__()
            self.weight, self.mix = torch.nn.Parameter(torch.randn(4, 3, *kernel)), torch.nn.Conv2d(3, 27, 1)

        def forward(self, image, score_thr):
            x = image.float().permute(0, 3, 1, 2) / 255
            offset, mask = (12 * self.mix(x)).split([18, 9], 1)
            y = self.convolve(
                x, offset, self.weight, padding=padding, mask=mask.sigmoid() if kernel[0] == 3 else None
            )
            return y.flatten(), y.flatten() * score_thr, y.flatten().long()

    layer, image = Layer(), torch.randint(255, (1, 11, 14, 3), dtype=torch.uint8)
    model = tracing._with_standard_domain(tracing._traced(layer, tracing.Fit(64, 64), grid_sample))
    inputs = {"image": image.numpy(), "score_thr": np.ones(1, np.float32)}
    found = runtimes.load(runtime, model.SerializeToString(), alone=True)(inputs)[0]
    layer.convolve = reference
    np.testing.assert_allclose(found, layer(image, 1)[0].detach(), atol=1e-4)


def test_the_sparse_box_branch_equals_the_dense_one_at_every_point():
    branch = disturbed(build_detector("baselines/yolov8n")).eval().bbox_head.head_module.reg_preds[0]
    maps = torch.randn(1, 64, 5, 7)
    rows, columns = torch.cartesian_prod(torch.arange(5), torch.arange(7)).T
    torch.testing.assert_close(
        SparseBoxes(branch)(maps, rows, columns), branch(maps)[0].flatten(1).T, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("dd_iyolov8", ()),
        ("dd_iyolov8", ("--grid-sample", "--img-size", "160x96")),
        *(
            (f"baselines/{name}", ())
            for name in ("yolov10n", "yolov4_tiny", "yolov5n", "yolov7_tiny", "yolox_s")
        ),
    ],
)
def test_the_other_yolos_pass_the_check(name, flags, trained, capsys, monkeypatch):
    monkeypatch.setattr(runtimes, "installed_runtimes", lambda *_: ["onnxruntime"])
    assert mmfish_cli("export", untrained(name, trained), "--out", "model.onnx", *flags) == 0
    assert "onnxruntime equals torch" in capsys.readouterr().out


def test_a_wrong_export_is_not_written(trained, capsys, monkeypatch):
    right = SparseBoxes.forward
    monkeypatch.setattr(
        SparseBoxes, "forward", lambda self, maps, rows, columns: right(self, maps, columns, rows)
    )
    assert "differs from torch" in refusal(capsys, "export", trained, "--out", "model.onnx")
    assert not list(Path().iterdir())


def test_refusals(trained, exported, capsys):
    content = read_checkpoint(trained)
    content["meta"]["mmfish"]["config"]["model"]["test_cfg"]["nms"]["type"] = "soft_nms"
    torch.save(content, "soft.pth")
    assert "only the plain kind" in refusal(capsys, "export", "soft.pth", "--out", "new.onnx")
    assert "nothing is overwritten" in refusal(capsys, "export", trained, "--out", exported)
    assert "exported already" in refusal(capsys, "export", exported, "--out", "new.onnx")
    assert "multiple of 32" in refusal(
        capsys, "export", trained, "--out", "new.onnx", "--img-size", "640x360"
    )
    assert "--data or --images" in refusal(capsys, "export", trained, "--out", "new.onnx", "--int8")


@pytest.mark.skipif(not find_spec("nncf"), reason="needs NNCF")
def test_int8_keeps_its_score_and_prints_both(trained, exported, capsys):
    ponds = generate_ponds(Path("ponds"), train=24, val=60, size=(96, 80), seed=1)
    assert mmfish_cli("export", trained, "--out", "int8.onnx", "--int8", "--data", ponds) == 0
    scores = [line.split() for line in capsys.readouterr().out.splitlines() if "mAP50 " in line]
    assert [row[0] for row in scores] == ["float32"] * (1 + len(RUNTIMES)) + ["int8"] * len(RUNTIMES)
    expected = float(scores[0][3])
    assert expected > 0.05
    for precision, _, _, value, *_ in scores:
        assert float(value) == pytest.approx(expected, abs=0.05 if precision == "int8" else 0.002)
    assert Path("int8.onnx").stat().st_size < 0.55 * exported.stat().st_size
    quantised = {
        node.input[0] for node in onnx.load("int8.onnx").graph.node if node.op_type == "QuantizeLinear"
    }
    assert not [name for name in quantised if "boxes" in name or "conv_offset" in name]
