"""Questions about autocast whose spelling changed between torch 2.0 and today."""

import torch


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    probe = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return device.type == "cpu" and probe is not None and bool(probe())


def cpu_autocast_dtype() -> torch.dtype | None:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


def grad_scaler(device: torch.device, enabled: bool) -> "torch.amp.GradScaler":
    if hasattr(torch.amp, "GradScaler"):
        return torch.amp.GradScaler(device.type, enabled=enabled)
    return torch.cuda.amp.GradScaler(enabled=enabled)


def full_precision(like: torch.Tensor) -> torch.autocast:
    """A context without autocast on the tensor's device."""
    known = like.is_cuda or hasattr(torch.amp, "is_autocast_available")
    return torch.autocast(like.device.type if known else "cpu", enabled=False)
