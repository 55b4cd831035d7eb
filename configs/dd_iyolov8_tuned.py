# DD-IYOLOv8 under the tuned recipe.
_base_ = ["_base_/dd_model.py", "_base_/tuned.py"]
