# SD Table 3: the P2 level with BAM and SPPF_LSKA.
_base_ = "../sd_yolov8.py"

model = dict(backbone=dict(block_cfg=None))
