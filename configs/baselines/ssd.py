# SSD300 with an ImageNet VGG-16.
_base_ = "../_base_/mmdet_recipe.py"
from mmfish.engine.config_files import stock_model

model = stock_model("mmdet::_base_/models/ssd300.py")
model.backbone.init_cfg.checkpoint = "hf://timm/vgg16.tv_in1k"
model.data_preprocessor.std = [58.395, 57.12, 57.375]  # which those weights expect
model.bbox_head.type = "mmfish.MendedSSDHead"
model.test_cfg.update(score_thr=0.001, max_per_img=300)
optim_wrapper = dict(optimizer=dict(lr=0.002, weight_decay=0.0005))
auto_scale_lr = dict(base_batch_size=64)

fixed_img_size = 300  # its anchors fit no other
_base_.val_dataloader.dataset.pipeline[1].square = True
_base_.test_dataloader.dataset.pipeline[1].square = True
_base_.tta_pipeline[1].transforms[1][0].square = True
