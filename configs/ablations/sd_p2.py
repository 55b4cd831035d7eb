# SD Table 3: the P2 level alone.
_base_ = "../sd_yolov8.py"

model = dict(backbone=dict(block_cfg=None, plugins=None, spp_cfg=None))
