# DD Table 5, model B: snakes and the P2 level, without HAM.
_base_ = "../dd_iyolov8.py"

model = dict(backbone=dict(plugins=None))
