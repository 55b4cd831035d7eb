# SD Table 4: the MPDIoU loss.
_base_ = "../sd_yolov8.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="mmfish.MPDIoULoss")))
