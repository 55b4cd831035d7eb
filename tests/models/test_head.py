"""P2Head and its assigner against MMYOLO's dense YOLOv8Head."""

import copy

import pytest
import torch
from helpers import disturbed
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData

from mmfish.engine.building import build_model
from mmfish.models.assigner import Level, SparseTaskAlignedAssigner, _candidates
from mmfish.models.losses.similarity import ciou

STRIDES, HEIGHT, WIDTH = [4, 8, 16, 32], 96, 128
LEVELS = [Level(HEIGHT // stride, WIDTH // stride, stride) for stride in STRIDES]
POINTS = torch.tensor(
    [
        ((x + 0.5) * stride, (y + 0.5) * stride)
        for height, width, stride in LEVELS
        for y in range(height)
        for x in range(width)
    ]
)
LABELS = torch.tensor(
    [[0, 1, 3.3, 5.1, 60.2, 41.7], [0, 2, 70.5, 50.3, 120.1, 93.4], [2, 0, 20.2, 11.9, 99.6, 80.8]]
)
BATCH = {"bboxes_labels": LABELS, "img_metas": [{}] * 3}


def heads(loss=None, **test_cfg):
    shared = {
        "head_module": {
            "type": "YOLOv8HeadModule",
            "num_classes": 3,
            "in_channels": [8] * 4,
            "featmap_strides": STRIDES,
        },
        "prior_generator": {"type": "mmdet.MlvlPointGenerator", "strides": STRIDES},
        "test_cfg": ConfigDict(
            {
                "multi_label": True,
                "score_thr": 0.001,
                "nms": {"type": "nms", "iou_threshold": 0.3},
                "max_per_img": 40,
            }
            | test_cfg
        ),
        **({"loss_bbox": {"type": loss, "reduction": "sum"}} if loss else {}),
    }
    dense = {
        "type": "BatchTaskAlignedAssigner",
        "num_classes": 3,
        "topk": 10,
        "alpha": 0.5,
        "use_ciou": True,
        "eps": 1e-9,
    }
    ours = disturbed(build_model({"type": "mmfish.P2Head", **shared}, "mmyolo", "test"))
    theirs = build_model(
        {"type": "YOLOv8Head", **shared, "train_cfg": ConfigDict(assigner=dense)}, "mmyolo", "test"
    )
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs, [torch.randn(3, 8, level.height, level.width) for level in LEVELS]


@pytest.mark.parametrize("loss", [None, "mmfish.InnerMPDIoULoss"])
def test_losses_and_gradients_equal_mmyolos(loss):
    """With MPDIoU this also shows that the stock head, which divides by the stride, gets the right size."""
    ours, theirs, features = heads(loss)
    theirs = copy.deepcopy(theirs)
    results = []
    for head in (ours, theirs):
        losses = head.loss(features, copy.deepcopy(BATCH))
        results.append((losses, torch.autograd.grad(sum(losses.values()), list(head.parameters()))))
    torch.testing.assert_close(*results, rtol=2e-3, atol=2e-3)
    if loss:
        assert ours.loss_bbox.img_size == (WIDTH, HEIGHT)


def test_mmdetections_samples_give_the_same_loss():
    ours, _, features = heads()
    rows = [LABELS[LABELS[:, 0] == image] for image in range(3)]
    samples = [
        DetDataSample(gt_instances=InstanceData(bboxes=row[:, 2:], labels=row[:, 1].long())) for row in rows
    ]
    torch.testing.assert_close(ours.loss(features, samples), ours.loss(features, BATCH))


@pytest.mark.parametrize(
    "options", [{}, {"multi_label": False}, {"max_per_img": 3000}, {"score_thr": 0.9999}]
)
def test_detections_equal_mmyolos(options):
    ours, theirs, features = heads(**options)
    meta = {"ori_shape": (160, 256), "scale_factor": (0.5, 0.5), "pad_param": (8, 8, 0, 0)}
    samples = [DetDataSample(metainfo=meta)] * 3
    with torch.no_grad():
        results = [head.eval().predict(features, samples, rescale=True) for head in (ours, theirs)]
    for mine, stock in zip(*results, strict=True):
        torch.testing.assert_close(
            [mine.bboxes, mine.scores], [stock.bboxes, stock.scores], atol=1e-3, rtol=0
        )
        assert mine.labels.tolist() == stock.labels.tolist()


@pytest.mark.parametrize("rows", [[], [[0, 1, 9, 9, 9, 9], [1, 0, 10, 0, 10, 50]]])
def test_an_empty_batch_or_boxes_without_area_train_only_the_background(rows):
    ours, _, features = heads("mmfish.InnerMPDIoULoss")
    losses = ours.loss(features, {"bboxes_labels": torch.tensor(rows, dtype=torch.float).view(-1, 6)})
    sum(losses.values()).backward()
    assert losses["loss_bbox"] == losses["loss_dfl"] == 0 < losses["loss_cls"] < float("inf")
    assert all(parameter.grad.isfinite().all() for parameter in ours.parameters())


def test_bfloat16_does_not_move_boxes():
    ours, _, _ = heads(max_per_img=5000, nms={"iou_threshold": 1.0}, multi_label=False)
    for branch in ours.head_module.reg_preds:
        torch.nn.init.zeros_(branch[-1].weight)
        torch.nn.init.zeros_(branch[-1].bias)
    features = [torch.randn(1, 8, 32 // stride, 1280 // stride) for stride in STRIDES]
    with torch.no_grad():
        exact = ours.eval().predict(features, [DetDataSample()])[0].bboxes
        with torch.autocast("cpu", torch.bfloat16):
            mixed = ours.predict(features, [DetDataSample()])[0].bboxes
    assert len(exact) == 3400
    assert sorted(mixed.tolist()) == sorted(exact.tolist())


def random_boxes(count):
    corner = torch.rand(count, 2) * torch.tensor([WIDTH, HEIGHT]) - 10
    return torch.cat([corner, corner + torch.rand(count, 2) * 70], 1)


@given(seed=st.integers(0, 999), count=st.integers(0, 8), whole=st.booleans())
def test_candidates_are_exactly_the_points_inside(seed, count, whole):
    torch.manual_seed(seed)
    boxes = random_boxes(count).round() if whole else random_boxes(count)
    inside = ((boxes[:, None, :2] < POINTS) & (boxes[:, None, 2:] > POINTS)).all(2)
    assert torch.stack(_candidates(boxes, LEVELS), 1).tolist() == inside.nonzero().tolist()


@given(seed=st.integers(0, 999), count=st.integers(1, 12))
def test_assignment_of_crowded_boxes_equals_the_dense_rule(seed, count):
    torch.manual_seed(seed)
    boxes, labels = random_boxes(count), torch.randint(3, (count,))
    reach, logits = torch.rand(len(POINTS), 4) * 30, torch.randn(len(POINTS), 3)
    pred = torch.cat([POINTS - reach[:, :2], POINTS + reach[:, 2:]], 1)
    inside = ((boxes[:, None, :2] < POINTS) & (boxes[:, None, 2:] > POINTS)).all(2)
    overlap = ciou(pred[None], boxes[:, None]).clamp(min=0) * inside
    alignment = logits.sigmoid().T[labels].sqrt() * overlap**6
    taken = torch.zeros_like(inside).scatter(1, alignment.topk(10).indices, True) & (overlap > 0)
    taken = torch.where(taken.sum(0) > 1, overlap == overlap.amax(0), taken)
    expected = (
        alignment * taken * (overlap * taken).amax(1, True) / ((alignment * taken).amax(1, True) + 1e-9)
    )

    point, box, quality = SparseTaskAlignedAssigner()(
        pred.__getitem__, logits[None], LEVELS, labels * 0, labels, boxes
    )
    actual = torch.zeros_like(expected).index_put((box, point), quality, accumulate=True)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def test_a_school_of_fish_costs_its_candidates_not_boxes_times_points():
    corner = torch.rand(200, 2) * 600
    box, _ = _candidates(torch.cat([corner, corner + 32], 1), [Level(640 // s, 640 // s, s) for s in STRIDES])
    assert len(box) == 200 * (64 + 16 + 4 + 1)
