"""Which mmcv is installed, and a stand-in for the extension that mmcv-lite lacks.

MMDetection imports ``mmcv.ops`` everywhere, and that import fails without a module ``mmcv._ext``.
"""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

EXTENSION = "mmcv._ext"


class _StandInFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != EXTENSION:
            return None
        return spec_from_file_location(name, Path(__file__).with_name("mmcv_ext.py"))


def serve_missing_mmcv_ops() -> None:
    # Last in line, so that Python asks it only when there is no compiled extension.
    if not any(isinstance(finder, _StandInFinder) for finder in sys.meta_path):
        sys.meta_path.append(_StandInFinder())


@cache
def has_compiled_mmcv() -> bool:
    mmcv = find_spec("mmcv")
    return mmcv is not None and PathFinder.find_spec(EXTENSION, mmcv.submodule_search_locations) is not None


def stack_name() -> str:
    return "compiled" if has_compiled_mmcv() else "portable"
