"""One split of a labelled folder, as an MMDetection dataset."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from mmdet.datasets import BaseDetDataset

from mmfish.datasets.cache import ImageCache
from mmfish.datasets.loading import read_scaled, size_after_loading, use_own_image_loader
from mmfish.datasets.sampler import Draw
from mmfish.errors import InputError
from mmfish.labels import Box, LabelledImage, LabelledSet, Role, read_labels
from mmfish.labels.classes import Names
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
        cache_mb: The most room in the temporary folder for scaled images, over all loader workers.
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
        cache_mb: float = 32768,
        epochs: int | None = None,
        labelled: LabelledSet | None = None,
        **kwargs: Any,
    ) -> None:
        self.epochs = epochs
        self._split, self._labelled = split, labelled
        self._reading = (data_format, drop_classes, merge_classes, distractors)
        self._cache = ImageCache(cache_mb)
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
        """Decoded and scaled once, while the cache has room."""
        key = (info["sample_idx"], long_side)
        if (image := self._cache.get(key)) is None:
            # Scores are taken on exactly the pixels that a detector sees.
            image = read_scaled(info, long_side, exactly=self.test_mode)
            self._cache.put(key, image)
        return image

    def __getitems__(self, indices: list) -> list:
        if not self.test_mode or size_after_loading(self.pipeline.transforms) is None:
            return [self[index] for index in indices]  # augmentation draws from shared generators
        self._cache.open()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(self.__getitem__, indices))

    def prepare_data(self, idx: int | Draw) -> Any:
        epoch = 0
        if isinstance(idx, Draw):
            np.random.seed(idx)
            random.seed(str(idx))
            _, epoch, idx = idx
        info = self.get_data_info(idx)
        if not self.test_mode:
            return self.pipeline({**info, "dataset": self, "epoch": epoch})
        if size := size_after_loading(self.pipeline.transforms):
            info["scaled_img"] = self.scaled_image(info, size)
        return self.pipeline(info)
