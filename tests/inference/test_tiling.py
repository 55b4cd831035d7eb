import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from video_helpers import FISH, blobs

import mmfish
from mmfish.boxes import area, common, iou
from mmfish.inference.tiling import merge, views


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(100, 900))
def test_tiles_cover_the_frame_and_overlap(width, height, tile):
    whole, *tiles = views((width, height), tile)
    assert whole.tolist() == [0, 0, width, height] and bool(tiles) == (max(width, height) > tile)
    for axis, length in enumerate((width, height)) if tiles else ():
        spans = np.unique(np.array(tiles)[:, axis::2], axis=0)
        assert (spans[0, 0], spans[-1, 1]) == (0, length)
        assert (spans[:-1, 1] - spans[1:, 0] >= 0.2 * tile - 1).all()


@given(st.integers(0, 10**6), st.booleans())
def test_each_fish_comes_out_once_and_whole(seed, with_whole_frame):
    random, windows = np.random.default_rng(seed), views((1000, 700), 300)
    fish = np.empty((0, 4))
    for _ in range(30):
        corner, sides = random.uniform(0, (550, 600)), random.uniform(15, (450, 100))
        if not area(common(box := np.r_[corner, corner + sides], fish)).any():
            fish = np.vstack([fish, box])
    pieces = [
        (piece, view)
        for view, window in list(enumerate(windows))[not with_whole_frame :]
        for piece in common(fish, window)
        if (piece[2:] - piece[:2] > 4).all()
    ]
    boxes, view = map(np.array, zip(*pieces, strict=True))
    merged, scores, _ = merge(boxes, random.uniform(size=len(boxes)), 0 * view, view, windows)
    assert len(merged) == len(fish) and (np.diff(scores) <= 0).all()
    assert (iou(fish[:, None], merged).max(1) > 0.8).all()


def test_a_small_fish_before_a_large_one_stays():
    boxes, view = (
        np.array([[100, 50, 500, 200], [100, 50, 300, 200], [150, 90, 170, 100.0]]),
        np.array([0, 1, 1]),
    )
    merged = merge(boxes, np.array([0.9, 0.8, 0.7]), 0 * view, view, views((1000, 300), 300))[0]
    assert merged.tolist() == boxes[[0, 2]].tolist()


def test_tiles_find_a_fish_that_scaling_loses(blob_model):
    image = blobs([(FISH, 700, 400, 704, 403)], (1600, 900))
    assert len(mmfish.Detector(blob_model)(image)) == 0
    assert mmfish.Detector(blob_model, tile=True)(image).boxes.tolist() == [[700, 400, 704, 403]]
