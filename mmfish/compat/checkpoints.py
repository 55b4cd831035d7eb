"""Reading checkpoints without running code from them.

MMEngine's checkpoints hold NumPy values, ``HistoryBuffer`` and ``builtins.getattr``. torch's
``weights_only`` refuses those names, and allowing ``getattr`` would let a file run code. They get inert
stand-ins here, and any other name is refused.
"""

import pickle
import re
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from mmfish.errors import InputError

HAS_SAFE_LOADER = torch.__version__ >= "2.6"


class _Inert:
    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        pass


def _numpy_scalar(dtype: _Inert, raw: bytes) -> Any:
    # MMYOLO keeps learning rates as NumPy scalars. frombuffer refuses the object dtype.
    return np.frombuffer(raw, dtype=str(dtype.args[0])).item()


_STAND_INS: dict[str, Any] = {
    "builtins.getattr": _Inert,
    "mmengine.logging.history_buffer.HistoryBuffer": _Inert,
    "numpy.ndarray": _Inert,
    "numpy.dtype": _Inert,
    "numpy.core.multiarray._reconstruct": _Inert,
    "numpy._core.multiarray._reconstruct": _Inert,
    "numpy.core.multiarray.scalar": _numpy_scalar,
    "numpy._core.multiarray.scalar": _numpy_scalar,
}


class _ListedNamesUnpickler(pickle.Unpickler):
    """For torch before 2.6, whose ``weights_only`` takes no stand-ins (and in 2.0, no floats)."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            **_STAND_INS,
            "builtins.bytes": lambda: b"",
            "builtins.set": set,
            "_codecs.encode": lambda text, _: text.encode("latin1"),
            "collections.Counter": dict,
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
            "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
        }
        full_name = f"{module.replace('__builtin__', 'builtins')}.{name}"
        if full_name not in allowed:
            raise pickle.UnpicklingError(f"GLOBAL {full_name} is not allowed")
        return allowed[full_name]


def _load(path: Path, map_location: Any) -> Any:
    if HAS_SAFE_LOADER:
        stand_ins: list[Any] = [(stand_in, name) for name, stand_in in _STAND_INS.items()]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location, weights_only=True)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            # torch.load hands such an archive to the TorchScript interpreter.
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise pickle.UnpicklingError("a TorchScript program")
    restricted = SimpleNamespace(
        __name__="pickle",
        Unpickler=_ListedNamesUnpickler,
        load=lambda file, **options: _ListedNamesUnpickler(file, **options).load(),
    )
    return torch.load(path, map_location, pickle_module=restricted)


def read_checkpoint(filename: str | Path, map_location: Any = "cpu") -> dict[str, Any]:
    """The tensors and plain data in a file that ``torch.save`` wrote."""
    path = Path(filename).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint file")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = _load(path, map_location)
    except PermissionError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        if refused := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise InputError(
                f"{path}: holds the Python object {refused[1]}, and loading it could run code. "
                "Only checkpoints of tensors and plain data are read."
            ) from error
        raise InputError(f"{path}: is not a PyTorch checkpoint, or is cut short") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds a {type(content).__name__}, not a checkpoint")
    if isinstance(content.get("message_hub"), dict):
        content["message_hub"]["log_scalars"] = {}  # only stand-ins are left of the logged losses
    return content


def mend_mmengine_loader() -> None:
    """Let a stock ``Runner`` resume and test on torch 2.6 or later, where its own loader fails."""
    if HAS_SAFE_LOADER:
        from mmengine.runner import CheckpointLoader

        CheckpointLoader.register_scheme(prefixes="", loader=read_checkpoint, force=True)
