# DD Table 2: a learning rate of 0.001.
_base_ = "../dd_iyolov8.py"

optim_wrapper = dict(optimizer=dict(lr=0.001))
default_hooks = dict(param_scheduler=dict(warmup_bias_factor=100))  # biases start at 0.1 in every row
