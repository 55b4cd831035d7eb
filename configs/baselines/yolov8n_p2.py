# YOLOv8n with a stride-4 level, and nothing else of either paper.
_base_ = ["../_base_/yolov8n_p2.py", "../_base_/recipe.py"]
