# YOLOv8n with a stride-4 level, which both papers start from.
model = dict(
    type="mmyolo.YOLODetector",
    use_syncbn=False,
    data_preprocessor=dict(
        type="mmyolo.YOLOv5DetDataPreprocessor", mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True
    ),
    backbone=dict(type="mmfish.P2CSPDarknet", deepen_factor=0.33, widen_factor=0.25),
    neck=dict(
        type="mmfish.P2PAFPN", in_channels=[128, 256, 512, 1024], deepen_factor=0.33, widen_factor=0.25
    ),
    bbox_head=dict(
        type="mmfish.P2Head",
        head_module=dict(
            type="mmyolo.YOLOv8HeadModule",
            num_classes=1,  # the data's classes take its place
            in_channels=[128, 256, 512, 1024],
            widen_factor=0.25,
            featmap_strides=[4, 8, 16, 32],
        ),
        loss_bbox=dict(type="mmfish.CIoULoss", reduction="sum", loss_weight=7.5),
    ),
    train_cfg=dict(assigner=dict(type="mmfish.SparseTaskAlignedAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        multi_label=True,
        score_thr=0.001,
        nms_pre=30000,
        nms=dict(type="nms", iou_threshold=0.7),
        max_per_img=300,
    ),
)
