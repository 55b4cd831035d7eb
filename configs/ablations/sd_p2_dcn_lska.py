# SD Table 3: the P2 level with C2f_DCN and SPPF_LSKA.
_base_ = "../sd_yolov8.py"

model = dict(backbone=dict(plugins=None))
