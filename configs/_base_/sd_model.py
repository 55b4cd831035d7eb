# SD-YOLOv8's network.
_base_ = "yolov8n_p2.py"

model = dict(
    backbone=dict(
        block_cfg=dict(type="mmfish.C2f_DCN"),
        spp_cfg=dict(type="mmfish.SPPF_LSKA", lska_kernel_size=11),
        plugins=[dict(cfg=dict(type="mmfish.BAM"), stages=(True, True, True, False))],
    ),
    neck=dict(wide_downsample=True),
    bbox_head=dict(loss_bbox=dict(type="mmfish.InnerMPDIoULoss")),
)
