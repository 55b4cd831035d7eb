# DD Table 5, model A: snakes in YOLOv8n's neck.
_base_ = "../baselines/yolov8n.py"

model = dict(neck=dict(block_cfg=dict(type="mmfish.C2f_DySnakeConv", kernel_size=9)))
