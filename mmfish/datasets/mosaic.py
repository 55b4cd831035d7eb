"""Mosaic with a random zoom and shift, drawn straight into the network's input."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.structures.bbox import HorizontalBoxes

from mmfish.datasets.pasting import paste_object
from mmfish.labels.fitting import GREY
from mmfish.registry import TRANSFORMS

# Where a tile's top-left corner lies from the mosaic's centre, in tile sizes.
_QUADRANTS = np.array([[-1, -1], [0, -1], [-1, 0], [0, 0]])


class Piece(NamedTuple):
    """A part of an image, drawn on a mosaic. Both boxes are in the mosaic's pixels, and may jut out."""

    image: int
    whole: np.ndarray
    shown: np.ndarray


def _paste(canvas: np.ndarray, tile: np.ndarray, origin: np.ndarray, zoom: float) -> None:
    size = np.array(tile.shape[1::-1])
    start, stop = np.round([origin, origin + size * zoom]).astype(int).clip(0, len(canvas))
    if (stop > start).all():
        # OpenCV maps pixel centres, and boxes count from pixel edges.
        shift = origin - start + (zoom - 1) / 2
        matrix = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]])
        part = cv2.warpAffine(tile, matrix, (stop - start).tolist(), borderMode=cv2.BORDER_REPLICATE)
        canvas[start[1] : stop[1], start[0] : stop[0]] = part


def _objects(info: dict) -> tuple[np.ndarray, np.ndarray]:
    """Their corners as ``[n, 2, 2]``, and their labels."""
    objects = [instance for instance in info["instances"] if not instance["ignore_flag"]]
    points = np.array([instance["bbox"] for instance in objects]).reshape(-1, 2, 2)
    return points, np.array([instance["bbox_label"] for instance in objects], np.int64)


def _with_pasted(
    canvas: np.ndarray, boxes: np.ndarray, labels: np.ndarray, dataset: Any, count: int
) -> tuple[np.ndarray, np.ndarray, list[Piece]]:
    pieces = []
    for info in map(dataset.get_data_info, np.random.randint(len(dataset), size=count).tolist()):
        source, (points, kinds) = dataset.scaled_image(info, len(canvas)), _objects(info)
        objects = (points * source.shape[1::-1] / (info["width"], info["height"])).reshape(-1, 4)
        gained, which, patches = paste_object(canvas, boxes, source, objects)
        boxes, labels = np.concatenate([boxes, gained]), np.concatenate([labels, kinds[which]])
        pieces += [Piece(info["sample_idx"], *patch) for patch in patches]
    return boxes, labels, pieces


@TRANSFORMS.register_module()
class MosaicAffine(BaseTransform):
    """The first step of a ``FishDataset``'s training pipeline: it loads the images and their boxes too.

    It leaves what it drew, from the bottom to the top, under the key ``pieces``.

    Args:
        img_size: The side of the output.
        max_zoom: The zoom is uniform in ``1 ± max_zoom``.
        max_shift: The shift, as a share of the side.
        plain_epochs: How many of the last epochs show one image and no mosaic. By default a third of
            them, and at most 10.
        pasted: How many objects of other images to try to paste into each mosaic.
    """

    def __init__(
        self,
        img_size: int = 640,
        max_zoom: float = 0.5,
        max_shift: float = 0.1,
        plain_epochs: int | None = None,
        pasted: int = 0,
    ) -> None:
        self.img_size, self.max_zoom, self.max_shift = img_size, max_zoom, max_shift
        self.plain_epochs, self.pasted = plain_epochs, pasted

    def is_mosaic(self, epoch: int, epochs: int | None) -> bool:
        if epochs is None:
            return True
        return epoch < epochs - (min(10, epochs // 3) if self.plain_epochs is None else self.plain_epochs)

    def transform(self, results: dict) -> dict:
        dataset, side = results.pop("dataset"), self.img_size
        zoom = np.random.uniform(1 - self.max_zoom, 1 + self.max_zoom)
        centre = np.random.uniform(0.5 - self.max_shift, 0.5 + self.max_shift, 2) * side
        if is_mosaic := self.is_mosaic(results["epoch"], dataset.epochs):
            infos = [results, *map(dataset.get_data_info, np.random.randint(len(dataset), size=3).tolist())]
            corners = np.random.permutation(_QUADRANTS)
            centre += np.random.uniform(-0.5, 0.5, 2) * side * zoom
        else:
            infos, corners = [results], np.array([[-0.5, -0.5]])

        canvas = np.full((side, side, 3), GREY, np.uint8)
        placed, kinds, pieces = [], [], []
        for info, corner in zip(infos, corners, strict=True):
            tile = dataset.scaled_image(info, side)
            size = np.array(tile.shape[1::-1]) * zoom
            origin = centre + corner * size
            _paste(canvas, tile, origin, zoom)
            frame = np.concatenate([origin, origin + size])
            pieces.append(Piece(info["sample_idx"], frame, frame))
            points, labels = _objects(info)
            placed.append(points * size / (info["width"], info["height"]) + origin)
            kinds.append(labels)

        whole = np.concatenate(placed)
        boxes = whole.clip(0, side)
        sizes = boxes[:, 1] - boxes[:, 0]
        visible = (sizes > 2).all(1) & (sizes.prod(1) > 0.1 * (whole[:, 1] - whole[:, 0]).prod(1))
        boxes, labels = boxes[visible].reshape(-1, 4), np.concatenate(kinds)[visible]
        if is_mosaic and self.pasted:
            boxes, labels, patches = _with_pasted(canvas, boxes, labels, dataset, self.pasted)
            pieces += patches
        results.update(
            img=canvas,
            pieces=pieces,
            img_shape=(side, side),
            gt_bboxes=HorizontalBoxes(boxes.astype(np.float32)),
            gt_bboxes_labels=labels,
            gt_ignore_flags=np.zeros(len(labels), bool),
        )
        return results
