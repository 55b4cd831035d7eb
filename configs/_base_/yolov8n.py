# Plain YOLOv8n.
_base_ = "yolov8n_p2.py"

model = dict(
    backbone=dict(out_indices=(2, 3, 4)),
    neck=dict(in_channels=[256, 512, 1024]),
    bbox_head=dict(head_module=dict(in_channels=[256, 512, 1024], featmap_strides=[8, 16, 32])),
)
