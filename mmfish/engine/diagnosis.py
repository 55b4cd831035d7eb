"""Checking an installation. It must work where torch or OpenMMLab does not import."""

import platform
import shutil
from collections.abc import Iterator
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import NamedTuple

import mmfish
from mmfish.compat.stack import has_compiled_mmcv, stack_name
from mmfish.errors import InputError

_PORTABLE = 'in the mmfish checkout, run: pip install ".[train]"'
_PACKAGES = (
    *("torch", "torchvision", "mmcv", "mmcv-lite", "mmengine", "mmdet", "mmyolo", "numpy", "numba"),
    *("onnxruntime", "openvino", "nncf", "trackers"),
)
_SUPPORTED = {
    "mmcv": "2.0.1",
    "mmcv-lite": "2.0.1",
    "mmengine": "0.10.7",
    "mmdet": "3.3.0",
    "mmyolo": "0.6.0",
}


class Fault(NamedTuple):
    problem: str
    cure: str


def _installed_versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    return {name: distribution.version for name, distribution in found.items() if distribution}


def _package_faults(versions: dict[str, str]) -> Iterator[Fault]:
    if "mmcv" in versions and "mmcv-lite" in versions:
        cure = f"pip uninstall mmcv mmcv-lite; then install mmcv 2.0.1 alone, or {_PORTABLE}"
        yield Fault("mmcv and mmcv-lite are both installed, into the same folder", cure)
    for name in ("mmcv", "mmcv-lite"):
        if not versions.get(name, "2.0.").startswith("2.0."):
            yield Fault(f"MMYOLO 0.6.0 needs {name} 2.0, not {versions[name]}", f"pip install {name}==2.0.1")
    needed = ["torch", "mmcv", "mmengine", "mmdet", "mmyolo"] + ["torchvision"] * (not has_compiled_mmcv())
    if missing := [name for name in needed if find_spec(name) is None]:
        # The extra would put mmcv-lite over a compiled mmcv.
        pins = " ".join(f"{name}=={_SUPPORTED[name]}" if name in _SUPPORTED else name for name in missing)
        yield Fault(
            f"not installed: {', '.join(missing)}. Only exported models run without them",
            f"pip install {pins}" if has_compiled_mmcv() else _PORTABLE,
        )
    elif find_spec("pkg_resources") is None:
        yield Fault(
            "MMEngine needs pkg_resources, which newer setuptools lacks", 'pip install "setuptools<81"'
        )


def _import_faults() -> Iterator[Fault]:
    rebuild = f"install an mmcv 2.0.1 that was built for this torch; or pip uninstall mmcv and, {_PORTABLE}"
    cures = {
        "cv2": "install libGL (apt install libgl1 libglib2.0-0), or use opencv-python-headless instead",
        "numba": "pip install --upgrade numba",
        "torch": "pip install --force-reinstall torch torchvision",
        "mmcv.ops": rebuild if has_compiled_mmcv() else "pip install --force-reinstall torch torchvision",
        "mmfish.models": "pip install mmengine==0.10.7 mmdet==3.3.0 mmyolo==0.6.0",
    }
    for module, cure in cures.items():
        try:
            import_module(module)
        except Exception as error:  # version checks assert, and mismatched binaries raise anything
            yield Fault(f"{module} does not import: {error}", cure)
            return


def _device_faults(name: str | None, facts: dict[str, str]) -> Iterator[Fault]:
    import torch

    from mmfish.engine import devices
    from mmfish.ops import default_kernel, deform_conv2d

    try:
        device = devices.pick_device(name)
        detail = (
            torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else f"{torch.get_num_threads()} threads"
        )
        facts["device"] = f"{device} ({detail})"
        if name is None and device.type == "cpu" and shutil.which("nvidia-smi"):
            facts["gpu"] = (
                "this torch finds no GPU beside an NVIDIA driver; pytorch.org lists builds that fit"
            )
        facts["precision"] = devices.training_precision(device, None)
        facts["kernel"] = default_kernel(device)
        devices.check_operators(device)
        image, weight = torch.rand(1, 4, 6, 6, device=device), torch.rand(4, 4, 3, 3, device=device)
        output = deform_conv2d(image, image.new_zeros(1, 18, 4, 4), weight)
        if not torch.allclose(output, torch.nn.functional.conv2d(image, weight), rtol=0.01):
            raise RuntimeError("it gives wrong values")
    except InputError as error:
        yield Fault(str(error), "see docs/install.md")
    except RuntimeError as error:
        yield Fault(
            f"the deformable kernel fails: {error}", "set the environment variable MMFISH_KERNEL=pytorch"
        )


def diagnose(device: str | None) -> tuple[dict[str, str], list[Fault]]:
    versions = _installed_versions()
    stack = stack_name() if find_spec("mmcv") else "none"
    facts = {"mmfish": mmfish.__version__, "python": platform.python_version(), **versions, "stack": stack}
    return facts, list(_package_faults(versions)) or list(_import_faults()) or list(
        _device_faults(device, facts)
    )
