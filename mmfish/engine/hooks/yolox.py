"""The last part of YOLOX's schedule, for runs of any length."""

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmfish.datasets import MosaicAffine
from mmfish.engine.devices import unwrapped
from mmfish.registry import HOOKS


@HOOKS.register_module()
class LateL1LossHook(Hook):
    """Adds YOLOX's L1 box loss in the epochs without mosaic."""

    def before_train_epoch(self, runner: Runner) -> None:
        steps = runner.train_dataloader.dataset.pipeline.transforms
        unwrapped(runner.model).get_submodule("bbox_head").use_bbox_aux = not any(  # type: ignore[assignment]
            isinstance(step, MosaicAffine) and step.is_mosaic(runner.epoch, runner.max_epochs)
            for step in steps
        )
