"""Running a model's usual blocks through the fused CPU kernels. Its parameters and their names stay the same.

Each function here stands in for one ``forward``, and leaves to that whatever the kernels do not cover. Blocks
write their outputs straight into the concatenation that follows, so forward hooks inside them are not called.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.models.layers.csp_layer import DarknetBottleneck
from mmyolo.models import YOLOv5DetDataPreprocessor
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import Tensor, nn

from mmfish.compat.precision import cpu_autocast_dtype
from mmfish.models.layers import DySnakeConv
from mmfish.models.preprocessing import preprocess
from mmfish.ops.cpu import conv, norm
from mmfish.ops.cpu.maps import DTYPES, new_maps
from mmfish.ops.cpu.simd import LANES

_FEWEST_OUTPUTS = 8  # the kernel computes 16 at a time
# In a batch's output. On fewer, laying out the weights takes longer than the kernel saves in float32.
_FEWEST_PIXELS = 1024


def _is_like(module: nn.Module, kind: type[nn.Module]) -> bool:
    return isinstance(module, kind) and type(module).forward is kind.forward


def _working_dtype(x: Tensor) -> torch.dtype:
    return cpu_autocast_dtype() or x.dtype


def _is_plain(layer: Any) -> bool:
    if not _is_like(layer, nn.Conv2d) or type(layer)._conv_forward is not nn.Conv2d._conv_forward:
        return False
    size, stride = layer.kernel_size[0] | 1, layer.stride[0]
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
    centred = ((size, size), (stride, stride), (size // 2, size // 2), (1, 1), 1, "zeros")
    return shape == centred and layer.out_channels >= _FEWEST_OUTPUTS and not layer._forward_pre_hooks


def _is_worth_it(layer: nn.Conv2d, x: Tensor) -> bool:
    pixels = x.numel() // layer.in_channels // layer.stride[0] ** 2
    return pixels >= _FEWEST_PIXELS or _working_dtype(x) != torch.float32


def _convolve(layer: Any, x: Tensor, with_moments: bool = False) -> tuple[Tensor, Tensor | None]:
    if (
        _is_plain(layer)
        and _is_worth_it(layer, x)
        and conv.fits(cast := x.to(_working_dtype(x)), layer.stride[0])
    ):
        return conv.conv2d(cast, layer.weight, layer.bias, layer.stride[0], with_moments)
    return type(layer).forward(layer, x), None


def _conv_layer(layer: nn.Conv2d, x: Tensor) -> Tensor:
    return _convolve(layer, x)[0]


def _is_conv_norm_silu(block: Any) -> bool:
    return (
        _is_like(block, ConvModule)
        and block.order == ("conv", "norm", "act")
        and block.with_norm
        and not block.with_explicit_padding
        and isinstance(getattr(block, "activate", None), nn.SiLU)
    )


def _frozen(block: ConvModule, x: Tensor) -> conv.FrozenBlock | None:
    """In inference, the block with its weights laid out once, for as long as they do not change."""
    layer, norm_layer, dtype = block.conv, block.norm, _working_dtype(x)
    if torch.is_grad_enabled() or norm_layer.training or type(norm_layer) is not nn.BatchNorm2d:
        vars(block).pop("_frozen", None)
        return None
    tensors = chain(layer._parameters.values(), norm_layer._parameters.values(), norm_layer._buffers.values())
    state = (dtype, [(tensor.data_ptr(), tensor._version) for tensor in tensors if tensor is not None])
    if vars(block).get("_frozen", (None,))[0] != state:
        is_covered = _is_plain(layer) and layer.out_channels % LANES == 0 and dtype in DTYPES
        is_covered = is_covered and norm_layer.affine and norm_layer.track_running_stats
        vars(block)["_frozen"] = (state, conv.FrozenBlock(layer, norm_layer, dtype) if is_covered else None)
    return vars(block)["_frozen"][1] if conv.fits(x, layer.stride[0]) else None


def _run(
    block: Any, x: Tensor, residual: Tensor | None = None, into: Tensor | None = None, parts: int = 1
) -> Sequence[Tensor]:
    """``(block(x) + residual).chunk(parts, 1)``, written ``into`` the given maps where that is free."""
    if _is_conv_norm_silu(block) and (frozen := _frozen(block, x)):
        y, residual = frozen(x.to(_working_dtype(x)), residual, into), None
    elif _is_conv_norm_silu(block):
        y, moments = _convolve(block.conv, x, block.norm.training)
        if norm.fits(y, block.norm, residual, into, parts):
            return norm.norm_silu(y, block.norm, residual, moments, into, parts)
        y = block.activate(block.norm(y))
    elif _is_like(block, DarknetBottleneck) and residual is None:
        return _run(block.conv2, _run(block.conv1, x)[0], x if block.add_identity else None, into, parts)
    elif _is_like(block, DySnakeConv):
        return _run(block.fuse, _snake_branches(block, x), residual, into, parts)
    else:
        y = block(x)
    y = y if residual is None else y + residual
    return y.chunk(parts, 1) if parts > 1 else [y]


def _conv_module(block: ConvModule, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return ConvModule.forward(block, x, *args, **kwargs) if args or kwargs else _run(block, x)[0]


class _Adjoined(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: Tensor, *parts: Tensor) -> Tensor:
        ctx.count = len(parts)
        return whole.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *grad.chunk(ctx.count, 1)


def _room(x: Tensor, parts: int, channels: int) -> Tensor:
    return new_maps((len(x), parts * channels, *x.shape[2:]), _working_dtype(x))


def _joined(parts: list[Tensor], whole: Tensor) -> Tensor:
    """``torch.cat(parts, 1)``, without a copy if they were all written into ``whole``."""
    places = whole.chunk(len(parts), 1)
    if all(part.data_ptr() == place.data_ptr() for part, place in zip(parts, places, strict=True)):
        return _Adjoined.apply(whole, *parts)
    return torch.cat(parts, 1)


def _c2f(block: CSPLayerWithTwoConv, x: Tensor) -> Tensor:
    whole = _room(x, 2 + len(block.blocks), block.mid_channels)
    parts = list(_run(block.main_conv, x, into=whole[:, : 2 * block.mid_channels], parts=2))
    for bottleneck, place in zip(block.blocks, whole.split(block.mid_channels, 1)[2:], strict=True):
        parts += _run(bottleneck, parts[-1], into=place)
    return block.final_conv(_joined(parts, whole))


def _snake_branches(block: DySnakeConv, x: Tensor) -> Tensor:
    whole, snakes = _room(x, 3, block.plain.out_channels), (block.snake_x, block.snake_y)
    places = whole.chunk(3, 1)
    parts = list(_run(block.plain, x, into=places[0]))
    if x.dtype == whole.dtype and conv.fits(x, 1):  # as one convolution, they fill the kernel's 16 outputs
        weight, bias = (
            torch.cat([snake.step_conv.get_parameter(name) for snake in snakes])
            for name in ("weight", "bias")
        )
        steps = conv.conv2d(x, weight, bias)[0].chunk(2, 1)
    else:
        steps = tuple(snake.step_conv(x) for snake in snakes)
    for snake, step, place in zip(snakes, steps, places[1:], strict=True):
        y = snake.bent(x, step)
        fits = norm.fits(y, snake.norm, into=place)
        parts += norm.norm_silu(y, snake.norm, into=place) if fits else [F.silu(snake.norm(y))]
    return _joined(parts, whole)


_STAND_INS: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
    (_is_plain, _conv_layer),
    (_is_conv_norm_silu, _conv_module),
    (partial(_is_like, kind=CSPLayerWithTwoConv), _c2f),
    (partial(_is_like, kind=YOLOv5DetDataPreprocessor), preprocess),
]


def fuse_for_cpu(model: nn.Module) -> nn.Module:
    """In place. The model must then stay on the CPU, and cannot be traced."""
    for module in model.modules():
        for applies, forward in _STAND_INS:
            if applies(module):
                module.forward = partial(forward, module)
    return model
