"""Deformable convolution (Dai et al. 2017; Zhu et al. 2019), and the choice of its kernel."""

import os
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from mmfish.compat.precision import full_precision
from mmfish.compat.stack import has_compiled_mmcv
from mmfish.errors import InputError
from mmfish.ops.geometry import Pair, as_pair, checked_geometry

# Imported on first use: Triton and torchvision may be absent.
_KERNEL_MODULES = {
    "numba": "mmfish.ops.cpu.deform",
    "pytorch": "mmfish.ops.pytorch_kernel",
    "torchvision": "mmfish.ops.torchvision_kernel",
    "mmcv": "mmfish.ops.mmcv_kernel",
    "triton": "mmfish.ops.gpu.deform",
}
KERNELS = tuple(_KERNEL_MODULES)


@cache
def _triton_runs(device: torch.device) -> bool:
    """It needs Ampere or later, a version with tuples, and a C compiler for its launchers."""
    try:
        triton = import_module("triton")
        target = triton.runtime.driver.active.get_current_target()
    except Exception:  # each missing part has an error of its own
        return False
    is_recent = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 3)
    return is_recent and target.backend == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def default_kernel(device: torch.device) -> str:
    """The kernel used on ``device``. The environment variable ``MMFISH_KERNEL`` overrides it."""
    if chosen := os.environ.get("MMFISH_KERNEL"):
        return chosen
    if device.type == "cuda":
        return "mmcv" if has_compiled_mmcv() else "triton" if _triton_runs(device) else "torchvision"
    return "numba" if device.type == "cpu" else "pytorch"


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Pair = (1, 1),
    padding: int | Pair = (0, 0),
    dilation: int | Pair = (1, 1),
    mask: Tensor | None = None,
    *,
    kernel: str | None = None,
) -> Tensor:
    """Convolve ``input`` at positions moved by ``offset``, as ``torchvision.ops.deform_conv2d`` does.

    A sample outside the map, or at a position that is not finite, is zero. Half-precision input is
    computed in float32, since bfloat16 cannot hold a position on a 160-pixel map.

    Args:
        input: ``[N, C, H, W]``.
        offset: ``[N, 2 * offset_groups * kh * kw, out_h, out_w]``, as (dy, dx) for each tap.
        weight: ``[out_channels, C // groups, kh, kw]``.
        bias: ``[out_channels]``.
        stride: Distance between output positions.
        padding: Zeros around the map.
        dilation: Distance between taps.
        mask: ``[N, offset_groups * kh * kw, out_h, out_w]``, a factor on each sample.
        kernel: One of ``KERNELS``; by default ``default_kernel(input.device)``.

    Returns:
        ``[N, out_channels, out_h, out_w]``, in the type and memory format of ``input``.
    """
    geometry = checked_geometry(
        input, offset, weight, bias, mask, as_pair(stride), as_pair(padding), as_pair(dilation)
    )
    kernel = kernel or default_kernel(input.device)
    if kernel not in KERNELS:
        raise InputError(f"unknown deformable kernel '{kernel}'; choose from {', '.join(KERNELS)}")
    if not input.is_floating_point():
        raise ValueError(f"expected a floating-point input, got {input.dtype}")

    dtype = torch.promote_types(input.dtype, torch.float32)
    if kernel != "triton":
        offset, weight, mask = offset.to(dtype), weight.to(dtype), None if mask is None else mask.to(dtype)
    is_exporting = torch.jit.is_tracing() and torch.onnx.is_in_onnx_export()
    convolve = import_module("mmfish.ops.onnx_kernel" if is_exporting else _KERNEL_MODULES[kernel]).convolve
    with full_precision(input):
        output = convolve(input if kernel == "triton" else input.to(dtype), offset, mask, weight, geometry)
        if bias is not None:
            output = output + bias.to(dtype)[:, None, None]
    channels_last = input.stride(1) == 1 and not input.is_contiguous()
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return output.to(input.dtype).contiguous(memory_format=layout)
