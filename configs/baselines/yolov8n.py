# Plain YOLOv8n, under the papers' recipe.
_base_ = ["../_base_/yolov8n.py", "../_base_/recipe.py"]
