"""A few parameter groups in place of one for each parameter, for ``foreach`` optimisers to batch."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

from mmfish.registry import OPTIM_WRAPPER_CONSTRUCTORS


def _is_hidden(name: str, layer: nn.Module) -> bool:
    """Not the stem, a depthwise filter, or a layer that gives the model's predictions."""
    if not isinstance(layer, nn.Conv2d):
        return False
    return layer.groups == 1 and layer.in_channels > 3 and not ("head" in name and layer.bias is not None)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergingConstructor(DefaultOptimWrapperConstructor):
    """Groups with equal options become one. Biases stay apart, since they warm up differently.

    For ``mmfish.Muon``, it marks the hidden convolutions' weights as ``orthogonal``.
    """

    def add_params(self, params: list[dict], module: nn.Module, prefix: str = "", **kwargs: Any) -> None:
        super().add_params(params, module, prefix, **kwargs)
        if prefix:  # MMEngine calls this again for each child
            return
        biases = {id(value) for name, value in module.named_parameters() if name.endswith("bias")}
        is_muon = self.optimizer_cfg["type"] == "mmfish.Muon"
        hidden = {id(layer.weight) for name, layer in module.named_modules() if _is_hidden(name, layer)}
        merged: dict[tuple, dict] = {}
        for group in params:
            options = {name: value for name, value in group.items() if name != "params"}
            if is_muon and id(group["params"][0]) in hidden:
                options["orthogonal"] = True
            key = (repr(sorted(options.items())), id(group["params"][0]) in biases)
            merged.setdefault(key, {**options, "params": []})["params"] += group["params"]
        params[:] = merged.values()
