# Faster R-CNN with an ImageNet ResNet-50 and an FPN.
_base_ = "../_base_/mmdet_recipe.py"
from mmfish.engine.config_files import stock_model

model = stock_model("mmdet::_base_/models/faster-rcnn_r50_fpn.py")
model.backbone.init_cfg.checkpoint = "hf://timm/resnet50.tv_in1k"
model.test_cfg.rcnn.update(score_thr=0.001, max_per_img=300)
