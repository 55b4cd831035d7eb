"""A sampler that tells the dataset how to seed each image's augmentation."""

from collections.abc import Iterator
from typing import NamedTuple

from mmengine.dataset import DefaultSampler

from mmfish.registry import DATA_SAMPLERS


class Draw(NamedTuple):
    seed: int
    epoch: int
    image: int


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """With it, an epoch is the same whatever came before it and however many workers load it."""

    def __iter__(self) -> Iterator[Draw]:
        return (Draw(self.seed, self.epoch, index) for index in super().__iter__())
