import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmfish.datasets import FishDataset, Letterbox, MosaicAffine, loading
from mmfish.datasets.sampler import Draw
from mmfish.files import write_json


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """Black photos with one white box each. Every other one lies on its side, with EXIF orientation 6."""
    root = tmp_path_factory.mktemp("squares") / "train"
    root.mkdir()
    images, annotations = [], []
    for index in range(6):
        x, y, pixels = 20 + 16 * index, 24, np.zeros((128, 200, 3), np.uint8)
        pixels[y : y + 48, x : x + 64] = 255
        exif = Image.Exif()
        exif[0x0112] = 6 if index % 2 else 1
        Image.fromarray(np.rot90(pixels) if index % 2 else pixels).save(
            root / f"{index}.jpg", exif=exif, quality=100
        )
        images.append({"id": index, "file_name": f"{index}.jpg", "width": 200, "height": 128})
        annotations.append({"id": index, "image_id": index, "category_id": 5, "bbox": [x, y, 64, 48]})
    write_json(
        root / "labels.json",
        {"images": images, "annotations": annotations, "categories": [{"id": 5, "name": "fish"}]},
    )
    return str(root.parent)


@given(seed=st.integers(0, 9999), epoch=st.sampled_from([0, 9]), index=st.integers(0, 5))
def test_boxes_lie_on_the_objects_with_and_without_mosaic(squares, seed, epoch, index):
    sample = FishDataset(squares, pipeline=[MosaicAffine(160)], epochs=10)[Draw(seed, epoch, index)]
    white = (sample["img"][..., 0] > 150).astype(np.uint8)
    blobs = np.array(
        [[x, y, x + w, y + h] for x, y, w, h, _ in cv2.connectedComponentsWithStats(white)[2][1:]]
    )
    boxes = sample["gt_bboxes"].numpy()
    assert all(np.abs(blobs - box).max(1).min() <= 1.01 for box in boxes)
    large = [blob for blob in blobs if (blob[2:] - blob[:2]).prod() > 500]
    assert len(large) <= len(boxes) <= (1 if epoch else 4)


def test_a_draw_decides_the_sample_whatever_came_before(squares):
    data = FishDataset(squares, pipeline=[MosaicAffine(64)])
    first, other_epoch, other_seed, again = (
        data[Draw(*draw)]["img"] for draw in [(1, 2, 3), (1, 3, 3), (2, 2, 3), (1, 2, 3)]
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other_epoch)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize(("epochs", "last_mosaic"), [(100, 89), (30, 19), (3, 1), (1, 0)])
def test_mosaic_closes_with_the_epoch_count(epochs, last_mosaic):
    assert [epoch for epoch in range(epochs) if MosaicAffine().is_mosaic(epoch, epochs)][-1] == last_mosaic


@pytest.mark.parametrize(("cache_mb", "kept"), [(1, 6), (0.02, 2)])
def test_images_are_decoded_once_within_the_caches_bound(squares, cache_mb, kept, monkeypatch):
    decoded, read_image = [], loading.read_image
    monkeypatch.setattr(loading, "read_image", lambda *args: decoded.append(args) or read_image(*args))
    data = FishDataset(squares, pipeline=[MosaicAffine(64, plain_epochs=2)], epochs=2, cache_mb=cache_mb)
    for epoch in range(2):
        for index in range(6):
            data[Draw(0, epoch, index)]
    assert len(decoded) == 12 - kept


@given(width=st.integers(40, 300), height=st.integers(40, 300))
def test_letterbox_says_where_it_put_the_image(width, height):
    result = Letterbox(96)({"img": np.full((height, width, 3), 255, np.uint8)})
    x, y, across, down = cv2.boundingRect((result["img"][..., 0] == 255).astype(np.uint8))
    assert result["img"].shape == (96, 96, 3)
    assert (y, x, max(across, down)) == (*result["pad_param"][::2], 96)
    assert result["scale_factor"] == (across / width, down / height)


def test_it_serves_an_ordinary_config(squares):
    from mmdet.registry import DATASETS

    steps = [{"type": f"mmdet.{name}"} for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]
    data = DATASETS.build({"type": "mmfish.FishDataset", "data_root": squares, "pipeline": steps})
    sample = data[1]
    assert data.metainfo["classes"] == ["fish"]
    assert sample["data_samples"].gt_instances.bboxes.tensor.tolist() == [[36, 24, 100, 72]]
    assert torch.all(sample["inputs"][:, 26:70, 38:98] > 200)


def test_two_datasets_over_an_unsplit_folder_agree_on_its_split(ponds):
    train, val, test = (FishDataset(ponds / "train", split) for split in ("train", "val", "test"))
    paths = [
        {data.get_data_info(index)["img_path"] for index in range(len(data))} for data in (train, val, test)
    ]
    assert ([len(part) for part in paths], len(set.union(*paths))) == ([7, 2, 1], 10)
    assert len(FishDataset(ponds / "train")) == 10


@given(width=st.integers(40, 300), height=st.integers(40, 300))
def test_a_letterbox_that_is_not_square_pads_to_the_stride(width, height):
    result = Letterbox(96, square=False)({"img": np.full((height, width, 3), 255, np.uint8)})
    x, y, across, down = cv2.boundingRect((result["img"][..., 0] == 255).astype(np.uint8))
    assert result["img"].shape[:2] == result["img_shape"] == (-(-down // 32) * 32, -(-across // 32) * 32)
    assert (y, x, max(across, down)) == (*result["pad_param"][::2], 96)


def test_cached_test_images_equal_those_of_the_plain_steps(squares):
    keys = ("ori_shape", "img_shape", "scale_factor")
    steps = [
        {"type": "mmdet.LoadImageFromFile"},
        Letterbox(64),
        {"type": "mmdet.PackDetInputs", "meta_keys": keys},
    ]
    cached = FishDataset(squares, pipeline=steps, test_mode=True)
    plain = FishDataset(squares, pipeline=[*steps, lambda results: results], test_mode=True)
    for _ in range(2):
        for ours, theirs in zip(cached.__getitems__([4, 1, 2]), plain.__getitems__([4, 1, 2]), strict=True):
            assert torch.equal(ours["inputs"], theirs["inputs"])
            assert ours["data_samples"].metainfo == theirs["data_samples"].metainfo
    assert cached._cache.get((4, 64)) is not None
    assert plain._cache.get((4, 64)) is None


@pytest.mark.parametrize("width", [640, 642, 645])
@pytest.mark.parametrize("orientation", [1, 6])
def test_shrinking_a_photo_while_decoding_does_not_move_it(width, orientation):
    photo, exif = np.zeros((480, width), np.uint8), Image.Exif()
    photo[300:470, 400:630], exif[0x0112] = 255, orientation
    Image.fromarray(photo).save("photo.jpg", exif=exif)
    size = (width, 480) if orientation == 1 else (480, width)
    info = {"img_path": "photo.jpg", "width": size[0], "height": size[1]}
    quick, exact = (loading.read_scaled(info, 64, exactly)[..., 0] for exactly in (False, True))
    centres = [
        [cv2.moments(image)[name] / cv2.moments(image)["m00"] for name in ("m10", "m01")]
        for image in (quick, exact)
    ]
    assert centres[0] == pytest.approx(centres[1], abs=0.05)
