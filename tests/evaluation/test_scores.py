import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from score_helpers import image, pycocotools_precision, random_image

from mmfish.evaluation import score_detections
from mmfish.evaluation.table import format_scores
from mmfish.labels import Role


def row_of_boxes(count):
    return [[20 * index, 0, 20 * index + 10, 10] for index in range(count)]


@given(seed=st.integers(0, 9999))
def test_coco_ap_equals_pycocotools(seed):
    random = np.random.default_rng(seed)
    images = [random_image(random, crowds=0.15) for _ in range(5)]
    report, precision = score_detections(images, "abc"), pycocotools_precision(images)
    assert report["mAP50_95"] == pytest.approx(precision[precision > -1].mean())
    assert report["mAP50"] == pytest.approx(precision[0][precision[0] > -1].mean())
    for label, name in enumerate("abc"):
        assert report["per_class"][name].get("mAP50_95", -1) == pytest.approx(precision[..., label].mean())


def test_150_perfect_boxes_in_one_image():
    report = score_detections(
        [image(row_of_boxes(150), np.linspace(0.9, 0.5, 150), row_of_boxes(150))], ["fish"]
    )
    assert [report[name] for name in ("mAP50", "mAP50_95", "precision", "recall", "f1")] == [1] * 5
    assert [report["paper_mAP50"], report["paper_mAP50_95"]] == pytest.approx([0.995] * 2)


def test_half_found_without_a_false_alarm():
    report = score_detections([image(row_of_boxes(5), [0.9] * 5, row_of_boxes(10))], ["fish"])
    assert (report["mAP50"], report["paper_mAP50"]) == pytest.approx((51 / 101, 0.75))
    assert (report["precision"], report["recall"], report["f1"]) == pytest.approx((1, 0.5, 2 / 3))


def test_by_the_papers_rule_a_detection_tries_only_its_best_box():
    report = score_detections(
        [image([[0, 0, 10, 10]] * 2, [0.9, 0.8], [[0, 0, 10, 10], [1, 0, 11, 10]])], ["fish"]
    )
    assert (report["mAP50"], report["recall"]) == (1, 0.5)


def test_precision_and_recall_of_each_class_hold_at_the_threshold():
    boxes, scores, labels = (
        row_of_boxes(8),
        [0.9, 0.8, 0.7, 0.7, 0.3, 0.3, 0.3, 0.3],
        [0, 0, 1, 1, 0, 0, 1, 1],
    )
    truths = [*boxes[:3], [500, 0, 510, 10]]
    report = score_detections([image(boxes, scores, truths, labels, [0, 0, 1, 0])], ["fish", "eel", "ray"])
    assert 0.3 < report["threshold"] <= 0.7
    fish, eel, ray = report["per_class"].values()
    assert (fish["precision"], fish["recall"], eel["precision"], eel["recall"]) == pytest.approx(
        (1, 2 / 3, 0.5, 1)
    )
    assert (report["precision"], report["recall"]) == pytest.approx((0.75, 5 / 6))
    assert ray == {"objects": 0, "distractor": False}
    assert f"threshold {report['threshold']:.3f}" in format_scores(report)


@pytest.mark.parametrize(("role", "label"), [(Role.DIFFICULT, 0), (Role.CROWD, 0), (Role.IGNORE, 1)])
@pytest.mark.parametrize("detections", [1, 3])
def test_what_is_no_object_counts_neither_for_nor_against(role, label, detections):
    real, other = row_of_boxes(2)
    result = image(
        [real, other, other][:detections],
        [0.5, 0.9, 0.8][:detections],
        [real, other],
        None,
        [0, label],
        [0, role],
    )
    report = score_detections([result], ["fish", "eel"])
    assert (report["mAP50_95"], report["precision"], report["recall"]) == (1, 1, 1)


def test_distractors_stay_out_of_the_headline():
    report = score_detections(
        [image(row_of_boxes(1), [0.9], row_of_boxes(2), [0], [0, 1])], ["fish", "branch"], ["branch"]
    )
    assert (report["mAP50"], report["per_class"]["branch"]["mAP50"]) == (1, 0)


def test_no_detections_score_zero():
    report = score_detections([image([], [], row_of_boxes(2))], ["fish"])
    assert [report[name] for name in ("mAP50", "paper_mAP50", "precision", "recall", "f1")] == [0] * 5
