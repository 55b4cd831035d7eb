import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from score_helpers import image, pycocotools_precision, random_image

from mmfish.evaluation import score_detections
from mmfish.evaluation.analysis import analyse


def analysed(images, classes="abc", distractors=(), **changes):
    report = score_detections(images, classes, distractors) | changes
    return report, analyse([(f"{index}.jpg", result) for index, result in enumerate(images)], classes, report)


@given(seed=st.integers(0, 9999), zoom=st.sampled_from([1, 1.3, 3.5]))
def test_ap_by_size_equals_pycocotools(seed, zoom):
    random = np.random.default_rng(seed)
    images = [random_image(random, crowds=0.15) for _ in range(5)]
    images = [result._replace(boxes=result.boxes * zoom, truths=result.truths * zoom) for result in images]
    report, precisions = score_detections(images, "abc"), pycocotools_precision(images, slice(1, None))
    for size, precision in zip(("small", "medium", "large"), np.moveaxis(precisions, -1, 0), strict=True):
        expected = precision[precision > -1].mean() if (precision > -1).any() else None
        assert report.get(f"mAP_{size}") == pytest.approx(expected)


@given(seed=st.integers(0, 9999))
def test_the_matrix_and_the_curves_agree_with_the_scores(seed):
    random = np.random.default_rng(seed)
    images = [random_image(random, crowds=0.15) for _ in range(5)]
    report, analysis = analysed(images)
    matrix, precision = np.array(analysis["confusion"]), pycocotools_precision(images)
    for label, name in enumerate("abc"):
        if (scores := report["per_class"][name])["objects"]:
            assert matrix[label].sum() == scores["objects"]
            assert matrix[label, label] / scores["objects"] == pytest.approx(scores["recall"])
            assert matrix[label, label] / max(matrix[:, label].sum(), 1) == pytest.approx(scores["precision"])
            assert analysis["curves"][name]["precision"] == pytest.approx(precision[0, :, label], abs=1e-4)


def test_confusions_misses_and_false_alarms():
    found, confused, faint, unseen, nothing = ([100 * at, 0, 100 * at + 50, 50] for at in range(5))
    images = [
        image([found, confused, nothing], [0.9, 0.8, 0.7], [found, confused], [0, 1, 0], [0, 0]),
        image([faint], [0.2], [faint]),
        image([nothing], [0.99], [unseen], labels=[2]),
    ]
    _, analysis = analysed(images, distractors="c", threshold=0.5)
    assert analysis["confusion"] == [[1, 1, 0, 2], [0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 1, 0]]
    assert [(case["box"], case["score"]) for case in analysis["misses"]] == [
        (confused, 0),
        (unseen, 0),
        (faint, 0.2),
    ]
    assert [(case["path"], case["box"], case["label"]) for case in analysis["false_alarms"]] == [
        ("0.jpg", confused, 1)
    ]
