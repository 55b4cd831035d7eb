# YOLOv4-tiny, with the box coding and the losses of Scaled-YOLOv4, which are YOLOv5's.
_base_ = "../_base_/recipe.py"
from mmfish.engine.config_files import stock_model

model = stock_model("mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py")
model.backbone, model.neck = dict(type="mmfish.YOLOv4TinyBackbone"), dict(type="mmfish.YOLOv4TinyNeck")
model.bbox_head.update(type="mmfish.ScaledYOLOv5Head", obj_level_weights=[4.0, 1.0])
model.bbox_head.head_module.update(in_channels=[256, 512], widen_factor=1.0, featmap_strides=[16, 32])
model.bbox_head.prior_generator.update(
    base_sizes=[[(23, 27), (37, 58), (81, 82)], [(81, 82), (135, 169), (344, 319)]], strides=[16, 32]
)
