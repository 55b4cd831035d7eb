# YOLOv7.
_base_ = "../_base_/recipe.py"
from mmfish.engine.config_files import stock_model

model = stock_model("mmyolo::yolov7/yolov7_l_syncbn_fast_8x16b-300e_coco.py")
model.bbox_head.type = "mmfish.ScaledYOLOv7Head"
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(implicit=dict(decay_mult=0.0))))
