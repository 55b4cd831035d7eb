# DD-IYOLOv8: dead fish seen from a patrol boat.
_base_ = ["_base_/dd_model.py", "_base_/recipe.py"]
