# SD Table 4: the SIoU loss.
_base_ = "../sd_yolov8.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="mmfish.SIoULoss")))
