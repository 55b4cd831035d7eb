"""The shape of one deformable convolution, checked once for all kernels."""

from typing import NamedTuple

from torch import Tensor

Pair = tuple[int, int]


class Geometry(NamedTuple):
    """Every pair is (vertical, horizontal)."""

    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    output: Pair
    groups: int
    offset_groups: int

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]


def as_pair(value: int | Pair) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def _expect(name: str, tensor: Tensor | None, shape: tuple[int, ...]) -> None:
    if tensor is not None and tensor.shape != shape:
        raise ValueError(f"expected {name} of shape {shape}, got {tuple(tensor.shape)}")


def checked_geometry(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
) -> Geometry:
    """The Numba kernel has no bounds checks, and relies on these."""
    for name, tensor in (("input", input), ("offset", offset), ("weight", weight)):
        if tensor.ndim != 4:
            raise ValueError(f"expected {name} with 4 dimensions, got shape {tuple(tensor.shape)}")
    if min(*stride, *dilation) < 1 or min(padding) < 0:
        raise ValueError(
            f"expected stride, dilation >= 1 and padding >= 0, got {stride}, {dilation}, {padding}"
        )
    if weight.numel() == 0:
        raise ValueError(f"expected a weight with values, got shape {tuple(weight.shape)}")

    # While torch traces, sizes are tensors. Those of the batch and the map stay so, and may then vary.
    batch, channels = input.shape[0], int(input.shape[1])
    kernel = (int(weight.shape[2]), int(weight.shape[3]))
    height, width = (
        (input.shape[2 + axis] + 2 * padding[axis] - dilation[axis] * (kernel[axis] - 1) - 1) // stride[axis]
        + 1
        for axis in (0, 1)
    )
    if min(height, width) < 1:
        raise ValueError(f"expected an input no smaller than the kernel {kernel}, got {tuple(input.shape)}")

    groups, remainder = divmod(channels, int(weight.shape[1]))
    if remainder or not groups or weight.shape[0] % groups:
        raise ValueError(f"a weight of shape {tuple(weight.shape)} does not fit {channels} input channels")
    taps = kernel[0] * kernel[1]
    offset_groups = max(int(offset.shape[1]) // (2 * taps), 1)
    if channels % offset_groups:
        raise ValueError(
            f"expected input channels divisible by {offset_groups} offset groups, got {channels}"
        )
    _expect("offset", offset, (batch, 2 * taps * offset_groups, height, width))
    _expect("mask", mask, (batch, taps * offset_groups, height, width))
    _expect("bias", bias, (weight.shape[0],))
    return Geometry(kernel, stride, padding, dilation, (height, width), groups, offset_groups)


def finite_offsets(offset: Tensor) -> Tensor:
    """Send wild offsets to a place outside any map, for kernels that cast positions to int unchecked."""
    far = 2.0**20
    return offset.nan_to_num(nan=far).clamp(-far, far)
