# SD-YOLOv8 on small generated ponds, for a few minutes on two cores.
_base_ = "sd_yolov8.py"

img_size = 128
epochs = 20
optim_wrapper = dict(nominal_batch_size=16)  # so short a run needs a step for every batch
