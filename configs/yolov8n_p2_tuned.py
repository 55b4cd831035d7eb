# YOLOv8n with a stride-4 level, under the tuned recipe.
_base_ = ["_base_/yolov8n_p2.py", "_base_/tuned.py"]
