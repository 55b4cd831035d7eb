# The recipe for detectors whose loss is a mean over the batch, with MMDetection's optimiser.
_base_ = "recipe.py"

optim_wrapper = dict(
    optimizer=dict(lr=0.02, momentum=0.9, nesterov=False, weight_decay=0.0001),
    paramwise_cfg=dict(bias_decay_mult=1.0, norm_decay_mult=1.0),
    clip_grad=dict(max_norm=35.0),
    nominal_batch_size=None,
)
auto_scale_lr = dict(enable=True, base_batch_size=16)
default_hooks = dict(param_scheduler=dict(warmup_momentum=0.9, warmup_bias_factor=0))
train_dataloader = dict(collate_fn=dict(type="pseudo_collate"))
pretrained = True  # False starts the backbone from random weights, and freezes nothing

# MMDetection's heads expect the padding on the right and below.
_base_.train_dataloader.dataset.pipeline[-1].meta_keys = ("img_shape",)
_base_.val_dataloader.dataset.pipeline[1].centred = False
_base_.test_dataloader.dataset.pipeline[1].centred = False
_base_.tta_pipeline[1].transforms[1][0].centred = False
