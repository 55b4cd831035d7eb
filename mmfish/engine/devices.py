"""The device, its precision, and the process group."""

import ctypes
import os
import platform
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from mmengine.dist import broadcast_object_list, init_dist, is_distributed, is_main_process
from mmengine.model import is_model_wrapper
from torch import Tensor, nn

from mmfish.compat.precision import has_native_bfloat16
from mmfish.errors import InputError

T = TypeVar("T")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def pick_device(name: str | int | None, distributed: bool = False) -> torch.device:
    """``name`` is such as ``cpu``, ``cuda``, ``cuda:1`` or ``1``. By default, a GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(f"cuda:{name}" if str(name).isdecimal() else str(name).lower())
        if device.type == "cuda" and distributed:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:160]
        raise InputError(
            f"device '{name}' cannot be used: {reason}. Try --device cpu, or mmfish doctor."
        ) from error


def training_precision(device: torch.device, amp: bool | None) -> str:
    """Unless ``amp`` decides, half precision where the hardware computes in it."""
    if amp is False or device.type not in ("cpu", "cuda"):
        return "float32"
    if has_native_bfloat16(device):
        return "bfloat16"
    if device.type == "cuda":
        has_tensor_cores = torch.cuda.get_device_capability(device)[0] >= 7
        return "float16" if amp or has_tensor_cores else "float32"
    return "bfloat16" if amp else "float32"


def check_operators(device: torch.device) -> None:
    """An mmcv built without CUDA would otherwise fail only at the first validation."""
    from mmcv.ops import nms

    try:
        nms(torch.tensor([[0.0, 0.0, 1.0, 1.0]], device=device), torch.ones(1, device=device), 0.5)
    except RuntimeError as error:
        raise InputError(
            f"NMS does not run on {device}: {str(error).splitlines()[0]} Install an mmcv or torchvision "
            "that was built for this device (see docs/install.md), or pass --device cpu."
        ) from error


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and faulting the pages back in slows every CPU step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def join_process_group(launcher: str, device: torch.device, dist_cfg: dict) -> None:
    if launcher == "none" or is_distributed():
        return
    if launcher == "pytorch" and "RANK" not in os.environ:
        raise InputError("--launcher pytorch needs torchrun; use tools/dist_train.sh or tools/dist_test.sh")
    if device.type == "cuda":
        init_dist(launcher, **dist_cfg)
    elif launcher == "pytorch":
        torch.distributed.init_process_group("gloo")  # MMEngine's own set-up selects a GPU
    else:
        raise InputError(f"the launcher '{launcher}' needs GPUs; on CPUs use 'pytorch'")


def from_first_process(action: Callable[[], T]) -> T:
    """Act on rank 0, which alone need see the work folder. All ranks get the result or the error."""
    outcome: list[Any] = [None]
    if is_main_process():
        try:
            outcome[0] = action()
        except InputError as error:
            outcome[0] = error
    broadcast_object_list(outcome)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]


def average_over_processes(tensors: list[Tensor]) -> None:
    if is_distributed() and tensors:
        total = torch.cat([tensor.flatten() for tensor in tensors])
        torch.distributed.all_reduce(total)
        means = (total / torch.distributed.get_world_size()).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))


def unwrapped(model: nn.Module) -> nn.Module:
    """The detector inside DDP and test-time augmentation."""
    while is_model_wrapper(model) or hasattr(model, "merge_preds"):
        model = model.get_submodule("module")
    return model


def norm_statistics(model: nn.Module) -> list[str]:
    return [name for name, _ in model.named_buffers() if name.endswith(("running_mean", "running_var"))]
