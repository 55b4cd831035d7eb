# SD Table 3: the P2 level with BAM.
_base_ = "../sd_yolov8.py"

model = dict(backbone=dict(block_cfg=None, spp_cfg=None))
