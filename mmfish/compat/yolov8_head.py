"""MPDIoU inside MMYOLO's own ``YOLOv8Head``.

That head divides each box by its level's stride before the loss, and passes no image size. MPDIoU needs
both in one unit, so a hook gives the loss the image size in each box's own unit.
"""

from functools import wraps
from typing import Any

from mmyolo.models import YOLOv8Head


class _ImageSizeFeed:
    # A class, not a closure, so that a deep copy of the head feeds its own loss.
    def __init__(self, head: YOLOv8Head) -> None:
        self.head = head

    def __call__(self, assigner: Any, args: Any, assigned: dict[str, Any]) -> None:
        head = self.head
        height, width = head.featmap_sizes_train[0]
        positive = assigned["fg_mask_pre_prior"].bool()
        strides = head.stride_tensor.float().expand(len(positive), -1, -1)[positive]
        head.loss_bbox.img_size = strides.new_tensor([width, height]) * head.featmap_strides[0] / strides


def feed_image_size_to_losses() -> None:
    """Affects only heads whose box loss is one of ours that asks for the image size."""
    original = YOLOv8Head.special_init

    @wraps(original)
    def special_init(head: YOLOv8Head) -> None:
        original(head)
        if head.train_cfg and getattr(head.loss_bbox, "needs_img_size", False):
            head.assigner.register_forward_hook(_ImageSizeFeed(head))

    YOLOv8Head.special_init = special_init
