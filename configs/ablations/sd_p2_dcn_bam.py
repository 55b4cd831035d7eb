# SD Table 3: the P2 level with C2f_DCN and BAM.
_base_ = "../sd_yolov8.py"

model = dict(backbone=dict(spp_cfg=None))
