# SD Table 3: the P2 level with C2f_DCN.
_base_ = "../sd_yolov8.py"

model = dict(backbone=dict(plugins=None, spp_cfg=None))
