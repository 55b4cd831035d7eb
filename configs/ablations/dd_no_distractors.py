# DD Table 3: the distractor classes are background, as in its Dataset 1.
_base_ = "../dd_iyolov8.py"

drop_distractors = True
