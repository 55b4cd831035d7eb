"""How the kernels see tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmfish.compiling import helper
from mmfish.ops.cpu.simd import LANES

Array = np.ndarray
DTYPES = (torch.float32, torch.bfloat16)


class Maps(NamedTuple):
    """Channels-last maps, which may be a slice of wider ones."""

    data: Array  # flat, from the first element to the last
    batch: int
    height: int
    width: int
    channels: int
    pitch: int  # from one pixel to the next


class Planes(NamedTuple):
    """float32 maps in any layout whose pixels are evenly spaced. Absent ones have no data."""

    data: Array
    image_step: int
    channel_step: int
    pixel_step: int


def as_array(tensor: Tensor) -> Array:
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _flat(tensor: Tensor) -> Array:
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return as_array(tensor.detach().as_strided((span if tensor.numel() else 0,), (1,)))


def new_maps(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)


def _pitch(tensor: Tensor) -> int | None:
    batch, channels, height, width = tensor.shape
    pitch = (
        tensor.stride(3 if width > 1 else 2 if height > 1 else 0) if batch * height * width > 1 else channels
    )
    wanted = (height * width * pitch, 1, width * pitch, pitch)
    strides = zip(tensor.shape, tensor.stride(), wanted, strict=True)
    return (
        pitch
        if pitch >= channels and all(size == 1 or has == needs for size, has, needs in strides)
        else None
    )


def by_pixel(tensor: Tensor) -> Tensor:
    """``tensor``, copied only if ``as_maps`` could not read it."""
    return tensor if _pitch(tensor) else tensor.contiguous(memory_format=torch.channels_last)


def as_maps(tensor: Tensor) -> Maps:
    batch, channels, height, width = tensor.shape
    if (pitch := _pitch(tensor)) is None:
        raise ValueError(f"expected channels-last maps, got the strides {tensor.stride()}")
    return Maps(_flat(tensor), batch, height, width, channels, pitch)


def by_plane(tensor: Tensor) -> Tensor:
    """``tensor``, copied only if ``as_planes`` could not read it or ``empty_like`` of it."""
    return tensor if _pitch(tensor) else tensor.contiguous()


def as_planes(tensor: Tensor | None) -> Planes:
    if tensor is None:
        return Planes(np.empty(0, np.float32), 0, 0, 0)
    planes = tensor.detach().view(*tensor.shape[:2], tensor.shape[2] * tensor.shape[3])
    return Planes(_flat(planes), *planes.stride())


@helper
def buffer(size: int, like: Array) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two, with a spare vector at the end."""
    spare = np.zeros(size + 3 * LANES, like.dtype)
    start = -np.int64(spare.ctypes.data) % 64 // like.itemsize
    return spare[start : start + size]
