"""From a model's file or name to the back end that runs it."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from mmfish.errors import InputError
from mmfish.inference.backend import Backend
from mmfish.inference.exported import MAX_SIDE, ExportedBackend, read_model
from mmfish.labels.fitting import STRIDE
from mmfish.shipped import find_model


def is_exported(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def check_side(side: int) -> None:
    if type(side) is not int or not 2 * STRIDE <= side <= MAX_SIDE or side % STRIDE:
        raise InputError(
            f"img_size must be a multiple of {STRIDE} from {2 * STRIDE} to {MAX_SIDE}, not {side}"
        )


def load_backend(
    model: str | PathLike, device: str | None, img_size: int | None, runtime: str | None, bfloat16: bool
) -> Backend:
    path = find_model(model)
    if img_size is not None:
        check_side(img_size)
    if not path.is_file():
        raise InputError(f"{model}: {'is a folder, not a model' if path.is_dir() else 'no such file'}")
    if is_exported(path):
        if str(device).lower() not in ("none", "cpu"):
            raise InputError(
                f"{model}: an exported model runs on the CPU; for '{device}', use its checkpoint"
            )
        return ExportedBackend(read_model(path), str(model), runtime, img_size, bfloat16)
    if runtime or bfloat16:
        raise InputError(
            f"{model}: is a checkpoint, which torch runs in float32; mmfish export gives a faster file"
        )
    if not all(map(find_spec, ("torch", "mmyolo"))):
        raise InputError(
            f"{model}: is a checkpoint, which needs torch: pip install 'mmfish[train]', or turn it into an "
            ".onnx file with mmfish export on a machine that has that"
        )
    from mmfish.inference.torch_backend import TorchBackend

    return TorchBackend(path, device, img_size=img_size)
