"""Which mmcv is installed."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

from mmfish.compat.startup._mmfish_ext_finder import EXTENSION


@cache
def has_compiled_mmcv() -> bool:
    mmcv = find_spec("mmcv")
    return mmcv is not None and PathFinder.find_spec(EXTENSION, mmcv.submodule_search_locations) is not None


def stack_name() -> str:
    return "compiled" if has_compiled_mmcv() else "portable"
