# SD-YOLOv8 on small generated ponds, for a few minutes on two cores.
_base_ = "sd_yolov8_tuned.py"

img_size = 128
epochs = 15
