"""Forward and backward time of the deformable convolution beside its peers, on both models' layer shapes."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torchvision.ops

from mmfish.compat.stack import has_compiled_mmcv
from mmfish.ops import deform_conv2d

LEVELS = [(16, 4), (32, 8), (64, 16), (128, 32)]  # channels and stride, the same in both models
LAYERS = {"DCN 3x3": (3, 3), "snake 1x9": (1, 9), "snake 9x1": (9, 1)}


def seconds(convolve: Callable[..., torch.Tensor], arguments: dict, repeats: int) -> float:
    """The median of ``repeats`` passes, after one that warms up."""
    times = []
    for _ in range(repeats + 1):
        for leaf in filter(torch.is_tensor, arguments.values()):
            leaf.grad = None
        start = time.perf_counter()
        output = convolve(**arguments)
        output.backward(torch.ones_like(output))
        if output.is_cuda:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def layer_arguments(batch: int, channels: int, side: int, kernel: tuple[int, int], device: str) -> dict:
    tensors = {
        "input": torch.randn(batch, channels, side, side),
        "offset": 2 * torch.randn(batch, 18, side, side),
        "weight": torch.randn(channels, channels, *kernel),
    }
    if kernel == (3, 3):
        tensors["mask"] = torch.rand(batch, 9, side, side)
    else:
        tensors["offset"][:, kernel.index(9) :: 2] = 0  # a snake does not move along its own axis
    leaves = {name: tensor.to(device).requires_grad_() for name, tensor in tensors.items()}
    return {**leaves, "padding": (kernel[0] // 2, kernel[1] // 2)}


def compare(device: str, batch_size: int, img_size: int) -> None:
    peers = {"torchvision": torchvision.ops.deform_conv2d}
    if has_compiled_mmcv():
        peers["mmcv"] = partial(deform_conv2d, kernel="mmcv")
    kernel_name = "numba" if device == "cpu" else "triton"
    print(f"The operator in float32, at batch {batch_size}, with offsets of 2 pixels; kernel {kernel_name}")

    torch.manual_seed(0)
    ratios: dict[str, list[float]] = {name: [] for name in peers}
    for layer, kernel in LAYERS.items():
        for channels, stride in LEVELS:
            side = img_size // stride
            arguments = layer_arguments(batch_size, channels, side, kernel, device)
            ours = seconds(
                partial(deform_conv2d, kernel=kernel_name), arguments, repeats=9 if device == "cpu" else 50
            )
            line = f"{layer:10} {channels:4} x {side:3}²  mmfish {ours * 1e3:6.1f} ms"
            for name, peer in peers.items():
                theirs = seconds(peer, arguments, repeats=3 if device == "cpu" else 50)
                ratios[name].append(theirs / ours)
                line += f"  {name} {theirs * 1e3:7.1f} ms ({theirs / ours:5.1f}x)"
            print(line, flush=True)
    for name, values in ratios.items():
        print(f"{name}: {statistics.geometric_mean(values):.1f}x geometric mean, {min(values):.1f}x at worst")
