"""A few parameter groups in place of one for each parameter, for ``foreach`` optimisers to batch."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

from mmfish.registry import OPTIM_WRAPPER_CONSTRUCTORS


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergingConstructor(DefaultOptimWrapperConstructor):
    """Groups with equal options become one. Biases stay apart, since they warm up differently."""

    def add_params(self, params: list[dict], module: nn.Module, prefix: str = "", **kwargs: Any) -> None:
        super().add_params(params, module, prefix, **kwargs)
        if prefix:  # MMEngine calls this again for each child
            return
        biases = {id(value) for name, value in module.named_parameters() if name.endswith("bias")}
        merged: dict[tuple, dict] = {}
        for group in params:
            options = {name: value for name, value in group.items() if name != "params"}
            key = (repr(sorted(options.items())), id(group["params"][0]) in biases)
            merged.setdefault(key, {**options, "params": []})["params"] += group["params"]
        params[:] = merged.values()
