import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mmfish.datasets.pasting import paste_object


@settings(max_examples=100)
@given(st.integers(0, 2**31))
def test_the_gained_boxes_lie_on_their_objects_and_hide_little(seed):
    np.random.seed(seed)
    objects = np.array([[0, 2, 12, 14], [13, 4, 21, 12], [40, 30, 60, 40]], float)
    source, canvas = np.full((40, 64, 3), 9, np.uint8), np.zeros((64, 64, 3), np.uint8)
    for shade, (x1, y1, x2, y2) in enumerate(objects.astype(int), 1):
        source[y1:y2, x1:x2] = shade
    boxes, which, _ = paste_object(canvas, np.array([[20.0, 20, 40, 40]]), source, objects)
    assert (canvas[20:40, 20:40] > 0).mean() <= 0.3
    assert bool(len(boxes)) == canvas.any()
    for index, (x1, y1, x2, y2) in enumerate(objects):
        rows, columns = np.nonzero(canvas[..., 0] == index + 1)
        assert (index in which) == (len(rows) > 0.3 * (x2 - x1) * (y2 - y1))
        if index in which:
            box = boxes[which.tolist().index(index)]
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_an_image_without_objects_gives_nothing():
    canvas, none = np.zeros((64, 64, 3), np.uint8), np.empty((0, 4))
    assert len(paste_object(canvas, none, canvas + 1, none)[0]) == 0 and not canvas.any()
