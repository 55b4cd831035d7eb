# YOLOX-s, at one size.
_base_ = "../_base_/recipe.py"
from mmfish.engine.config_files import stock_model

model = stock_model("mmyolo::yolox/yolox_s_fast_8xb8-300e_coco.py")
model.data_preprocessor.update(batch_augments=None, mean=[0, 0, 0], std=[1, 1, 1])
model.test_cfg.update(yolox_style=False, nms_pre=30000)  # that style ignores max_per_img

optim_wrapper = dict(optimizer=dict(momentum=0.9), clip_grad=None, nominal_batch_size=None)
auto_scale_lr = dict(enable=True, base_batch_size=64)
default_hooks = dict(param_scheduler=dict(warmup_momentum=0.9, warmup_bias_factor=0))
custom_hooks = [dict(type="mmfish.LateL1LossHook")]
