from mmfish.engine.hooks.average import WeightAverageHook
from mmfish.engine.hooks.progress import ProgressHook
from mmfish.engine.hooks.run_folder import RunFolderHook
from mmfish.engine.hooks.schedule import WarmupDecayHook

__all__ = ["ProgressHook", "RunFolderHook", "WarmupDecayHook", "WeightAverageHook"]
