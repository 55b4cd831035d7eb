# YOLOv10n. It trains two heads, and predicts with one, without NMS.
_base_ = "yolov8n.py"

model = dict(
    backbone=dict(
        type="mmfish.YOLOv10nBackbone",
        plugins=[dict(cfg=dict(type="mmfish.PSA"), stages=(False, False, False, True))],
    ),
    neck=dict(type="mmfish.YOLOv10nNeck"),
    bbox_head=dict(type="mmfish.YOLOv10Head", head_module=dict(type="mmfish.YOLOv10HeadModule")),
    test_cfg=dict(nms=None),
)
