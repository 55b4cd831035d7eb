"""Serves ``mmcv._ext`` where there is no compiled one. MMDetection does not import without that module.

MMYOLO's scripts import it before they read ``custom_imports``. So the wheel also puts this folder's files
at the top level, where the ``.pth`` imports this one when Python starts: it must stay this light.
"""

import sys

EXTENSION = "mmcv._ext"


class MmfishExtensionFinder:
    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name != EXTENSION:
            return None
        from importlib.util import find_spec, spec_from_file_location

        stand_in = find_spec("mmfish.compat.mmcv_ext")
        return stand_in and spec_from_file_location(name, stand_in.origin)


# Last in line, so that Python asks it only after it has found no compiled extension.
if not any(type(finder).__name__ == MmfishExtensionFinder.__name__ for finder in sys.meta_path):
    sys.meta_path.append(MmfishExtensionFinder())  # type: ignore[arg-type]
