# YOLOv5s, release 6.1.
_base_ = "../_base_/recipe.py"
from mmfish.engine.config_files import stock_model

model = stock_model("mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py")
model.bbox_head.type = "mmfish.ScaledYOLOv5Head"
