"""Compiling with Numba, once for each machine."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import njit
from numba.extending import register_jitable

LOG = logging.getLogger(__name__)
# For what only compiled code calls. It gets no entry point from Python, which would take as long to compile.
helper = register_jitable(error_model="numpy", no_cfunc_wrapper=True)


@cache
def announce_compiling() -> None:
    LOG.info("Compiling kernels for this CPU. That takes about a minute, and is kept for later runs.")


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Numba keeps the code beside the source or, if that is read-only, in the user's cache folder."""
    try:
        return njit(function, cache=True, error_model="numpy", **options)
    except RuntimeError:  # neither can be written
        return njit(function, error_model="numpy", **options)
