from mmfish.engine.hooks.average import WeightAverageHook
from mmfish.engine.hooks.progress import ProgressHook
from mmfish.engine.hooks.run_folder import RunFolderHook
from mmfish.engine.hooks.schedule import WarmupDecayHook
from mmfish.engine.hooks.teacher import TeacherHook
from mmfish.engine.hooks.yolox import LateL1LossHook

__all__ = [
    "LateL1LossHook",
    "ProgressHook",
    "RunFolderHook",
    "TeacherHook",
    "WarmupDecayHook",
    "WeightAverageHook",
]
