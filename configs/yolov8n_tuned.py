# Plain YOLOv8n under the tuned recipe.
_base_ = ["_base_/yolov8n.py", "_base_/tuned.py"]
