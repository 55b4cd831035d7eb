"""Enhancement, stills from videos, and class edits."""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import mmfish_cli, refusal
from label_helpers import BOX, boxes_of, build, scene, voc

from mmfish.errors import InputError
from mmfish.labels import read_labels
from mmfish.labels.enhancing import canny_edges, sigmoid_contrast
from mmfish.labels.images import read_image


def sharp(seed):
    return cv2.resize(scene(seed, (20, 16)), (100, 80), interpolation=cv2.INTER_NEAREST)


def blurred(image):
    return cv2.GaussianBlur(image, (0, 0), 3)


def test_sigmoid_contrast_follows_its_curve():
    image = np.uint8([[0, 20, 51, 82, 102]])  # its mean is 0.2
    curve = 1 / (1 + np.exp(10 * (0.2 - np.array([0, 20, 51, 82, 102, 255]) / 255)))
    assert (
        sigmoid_contrast(image)[0].tolist()
        == np.round(255 * (curve[:5] - curve[0]) / (curve[5] - curve[0])).tolist()
    )


def test_canny_lightens_the_boundary_and_nothing_else():
    image = blurred(cv2.circle(np.full((80, 100, 3), 60, np.uint8), (50, 40), 25, (140, 140, 140), -1))
    rows, columns = np.nonzero((canny_edges(image) > image).all(2))
    assert len(rows) > 120
    assert np.abs(np.hypot(rows - 40, columns - 50) - 25).max() < 2.5


def test_enhance_adds_copies_to_the_training_split_only():
    images = {"good": sharp(0), "dark": sharp(1) // 5, "soft": blurred(sharp(2))}
    for split in ("train", "val"):
        build({f"{split}/{split}_{name}.png": pixels for name, pixels in images.items()})
        build({f"{split}/{split}_{name}.xml": voc() for name in images})
    assert mmfish_cli("data", "enhance", "data", "--out", "once") == 0
    assert mmfish_cli("data", "enhance", "once", "--out", "twice") == 0
    splits = read_labels("twice").splits
    added = {
        image.path.stem: image for split in splits.values() for image in split if image.path.suffix == ".jpg"
    }
    assert (sorted(added), len(splits["train"])) == (["train_dark_sigmoid", "train_soft_canny"], 5)
    assert all(boxes_of(image) == [BOX] for image in added.values())
    assert read_image(added["train_dark_sigmoid"].path).std() > 1.5 * images["dark"].std()


@pytest.mark.parametrize(
    ("name", "image", "function"),
    [("SigmoidContrast", sharp(1) // 5, sigmoid_contrast), ("CannyEdges", blurred(sharp(2)), canny_edges)],
)
def test_the_registered_transforms_touch_only_images_that_need_them(name, image, function):
    from mmyolo.registry import TRANSFORMS

    transform = TRANSFORMS.build({"type": f"mmfish.{name}", "prob": 1})
    assert np.array_equal(transform({"img": image})["img"], function(image))
    assert np.array_equal(transform({"img": sharp(0)})["img"], sharp(0))


def write_video(path, frames):
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("mpeg4", rate=3, width=100, height=80, bit_rate=4_000_000)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode())


def test_stills_are_sharp_and_do_not_repeat():
    seconds = [
        [blurred(sharp(0)), sharp(0), blurred(sharp(0))],
        [sharp(0)] * 3,
        [blurred(sharp(1))] * 3,
        [np.zeros_like(sharp(0))] * 3,
        [blurred(sharp(2)), blurred(sharp(2)), sharp(2)],
        [sharp(0)] * 3,
    ]
    write_video("池塘 1.mp4", [frame for second in seconds for frame in second])
    assert mmfish_cli("data", "frames", "池塘 1.mp4", "--out", "out") == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "池塘 1_frame000001.jpg",
        "池塘 1_frame000014.jpg",
    ]
    assert np.abs(read_image(Path("out/池塘 1_frame000014.jpg")).astype(int) - sharp(2)).mean() < 12


def test_a_cut_video_is_an_error_that_keeps_the_stills_so_far(capsys):
    write_video("whole.mp4", [sharp(index) for index in range(30)])
    build({"cut.mp4": Path("whole.mp4").read_bytes()[:-30_000], "text.mp4": "no video"}, ".")
    assert mmfish_cli("data", "frames", "cut.mp4", "--out", "out") == 1
    assert "cut.mp4: is" in capsys.readouterr().err
    assert 1 <= len(list(Path("out").iterdir())) < 10
    assert "text.mp4: is not a readable video" in refusal(
        capsys, "data", "frames", "text.mp4", "--out", "none"
    )
    assert not Path("none").exists()


@pytest.mark.parametrize(
    ("edits", "classes", "distractors"),
    [
        ({}, ["fish", "dead fish", "branch", "ripple"], ["branch", "ripple"]),
        ({"drop_classes": ["Branch,ripple"]}, ["fish", "dead fish"], []),
        ({"merge_classes": {"debris": ["branch", "ripple"]}}, ["fish", "dead fish", "debris"], ["debris"]),
        (
            {"merge_classes": {"fish": "dead fish"}, "distractors": "ripple"},
            ["fish", "branch", "ripple"],
            ["ripple"],
        ),
    ],
)
def test_class_edits(ponds, edits, classes, distractors):
    before, after = read_labels(ponds), read_labels(ponds, **edits)
    assert (after.classes, after.distractors) == (classes, distractors)
    old, new = ([box for image in one.splits["train"] for box in image.boxes] for one in (before, after))
    kept = [box for box in old if "drop_classes" not in edits or "fish" in box.name]
    assert [box[1:] for box in new] == [box[1:] for box in kept]
    assert {box.name for box in new} == set(classes)


def test_a_mistyped_class_is_refused(ponds):
    with pytest.raises(InputError, match="has no class 'twig', only: fish, dead fish"):
        read_labels(ponds, distractors=["twig"])
