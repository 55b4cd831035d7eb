# SD-YOLOv8 under the tuned recipe.
_base_ = ["_base_/sd_model.py", "_base_/tuned.py"]
