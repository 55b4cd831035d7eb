# DD Table 2: a learning rate of 0.1.
_base_ = "../dd_iyolov8.py"

optim_wrapper = dict(optimizer=dict(lr=0.1))
default_hooks = dict(param_scheduler=dict(warmup_bias_factor=1))  # biases start at 0.1 in every row
