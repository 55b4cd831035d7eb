"""Configs that inherit from ``mmyolo::``.

MMEngine marks each inherited section with ``_scope_``, and then passes that mark to ``yolov5_collate`` as
an argument, which fails at the first batch.
"""

from collections.abc import Sequence
from typing import Any

from mmengine.registry import FUNCTIONS
from mmyolo.datasets import yolov5_collate


def _collate(data_batch: Sequence, _scope_: str | None = None, **options: Any) -> dict:
    return yolov5_collate(data_batch, **options)


def accept_scope_in_collate() -> None:
    FUNCTIONS.register_module("yolov5_collate", force=True, module=_collate)
