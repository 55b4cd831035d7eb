"""One split of a labelled folder, as an MMDetection dataset."""

import random
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from torch.utils.data import get_worker_info

from mmfish.datasets.loading import use_own_image_loader
from mmfish.datasets.sampler import Draw
from mmfish.errors import InputError
from mmfish.labels import Box, LabelledImage, LabelledSet, Role, read_labels
from mmfish.labels.classes import Names
from mmfish.labels.images import read_image, resize
from mmfish.labels.related import Relations
from mmfish.labels.splitting import complete_splits, lacks_splits
from mmfish.labels.types import UNSPLIT, fold
from mmfish.registry import DATASETS


@DATASETS.register_module()
class FishDataset(BaseDetDataset):
    """The classes come from the data.

    Args:
        data_root: The labelled folder.
        split: ``'train'``, ``'val'`` or ``'test'``, which a folder that lacks them is always divided into in
            the same way. By default the folder's only split, or else ``'train'`` (``'val'`` in test mode).
        data_format: Which labels to read, if the folder has several kinds.
        drop_classes: Classes whose boxes become background.
        merge_classes: Maps a new name to the classes that take it.
        distractors: Classes that are trained on, and stay out of the headline score.
        cache_mb: The most memory to keep scaled training images in, over all loader workers.
        epochs: The length of the training, for transforms that change near its end.
        labelled: The folder's content, if it has been read already.
        **kwargs: As for MMDetection's ``BaseDetDataset``. With ``metainfo=dict(classes=...)``, the data's
            classes are matched to those by name.
    """

    _metainfo: dict[str, Any]

    def __init__(
        self,
        data_root: str | None = None,
        split: str | None = None,
        data_format: str | None = None,
        drop_classes: Names = None,
        merge_classes: dict[str, Names] | None = None,
        distractors: Names = None,
        cache_mb: float = 2048,
        epochs: int | None = None,
        labelled: LabelledSet | None = None,
        **kwargs: Any,
    ) -> None:
        self.epochs = epochs
        self._split, self._labelled = split, labelled
        self._reading = (data_format, drop_classes, merge_classes, distractors)
        self._cache: dict[tuple[int, int], np.ndarray] = {}
        self._cache_limit, self._cached_bytes = cache_mb * 2**20, 0
        super().__init__(data_root=data_root and str(data_root), **kwargs)
        use_own_image_loader(self.pipeline.transforms)

    def _read(self) -> LabelledSet:
        if not self.data_root:
            raise InputError("mmfish.FishDataset needs data_root, the labelled folder")
        labelled = read_labels(self.data_root, *self._reading)
        labelled.require_usable()
        if not labelled.splits:
            raise InputError(f"{labelled.root}: its label files list no images")
        if self._split not in (None, UNSPLIT) and lacks_splits(labelled):
            complete_splits(labelled, Relations(labelled))
        return labelled

    def load_data_list(self) -> list[dict]:
        labelled, self._labelled = self._labelled or self._read(), None
        usual = "val" if self.test_mode else "train"
        split = labelled.split_key(
            self._split or (usual if len(labelled.splits) > 1 else next(iter(labelled.splits)))
        )
        classes = self._metainfo.setdefault("classes", labelled.classes)
        self._metainfo.setdefault("distractors", labelled.distractors)
        ids = labelled.coco_category_ids.get(split, {})
        category_ids = [ids.get(fold(name), index + 1) for index, name in enumerate(classes)]
        self._metainfo.update(category_ids=category_ids, generated=labelled.generated)
        labels = {fold(name): index for index, name in enumerate(classes)}

        def instance(box: Box, image: LabelledImage) -> dict:
            if box.role != Role.IGNORE and fold(box.name) not in labels:
                raise InputError(
                    f"{image.label_file}: has the class '{box.name}', and the model has only: "
                    f"{', '.join(classes)}"
                )
            label = 0 if box.role == Role.IGNORE else labels[fold(box.name)]
            flag = int(box.role >= Role.CROWD)
            return {"bbox": list(box[1:5]), "bbox_label": label, "ignore_flag": flag, "role": int(box.role)}

        return [
            {
                "img_path": str(image.path),
                "img_id": index + 1 if image.coco_id is None else image.coco_id,
                "width": image.width,
                "height": image.height,
                "instances": [instance(box, image) for box in image.boxes],
            }
            for index, image in enumerate(labelled.splits[split])
        ]

    def scaled_image(self, info: dict, long_side: int) -> np.ndarray:
        """Decoded and scaled once, while the cache has room. Do not change it."""
        key = (info["sample_idx"], long_side)
        if key in self._cache:
            return self._cache[key]
        image = resize(read_image(Path(info["img_path"])), long_side)
        worker = get_worker_info()
        if self._cached_bytes + image.nbytes <= self._cache_limit / (worker.num_workers if worker else 1):
            self._cache[key] = image
            self._cached_bytes += image.nbytes
        return image

    def prepare_data(self, idx: int | Draw) -> Any:
        epoch = 0
        if isinstance(idx, Draw):
            np.random.seed(idx)
            random.seed(str(idx))
            _, epoch, idx = idx
        info = self.get_data_info(idx)
        results = info if self.test_mode else {**info, "dataset": self, "epoch": epoch}
        return self.pipeline(results)
