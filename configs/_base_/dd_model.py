# DD-IYOLOv8's network.
_base_ = "yolov8n_p2.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="mmfish.HAM"), stages=(False, False, False, True))]),
    neck=dict(block_cfg=dict(type="mmfish.C2f_DySnakeConv", kernel_size=9)),
    bbox_head=dict(head_module=dict(num_classes=3)),  # as in the paper, until data supplies the classes
)
