# SD-YOLOv8: farmed fish under water.
_base_ = ["_base_/sd_model.py", "_base_/recipe.py"]
