"""YOLOv8's norm and activation."""

NORM_CFG = {"type": "BN", "momentum": 0.03, "eps": 0.001}
ACT_CFG = {"type": "SiLU", "inplace": True}
