"""Running a kernel on as many threads as torch uses."""

import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from types import FunctionType
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mmfish.compiling import announce_compiling, compiled, helper

_SHARE = ir.FunctionType(ir.VoidType(), [cgutils.intp_t] * 3)
# Numba's fallback thread pool aborts the process when two threads enter it at once.
_POOL = threading.Lock()
_pool_owner: int | None = None


def worker_count() -> int:
    # OpenMP's pool does not survive a fork.
    if _pool_owner not in (None, os.getpid()):
        return 1
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


@intrinsic
def _call_at(typing_context: Any, address: Any, worker: Any, workers: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _SHARE.as_pointer()), args[1:])

    return types.void(*[types.intp] * 4), generate


@partial(compiled, parallel=True)
def _each_worker(workers: int, address: int, arguments: int) -> None:
    if workers == 1:
        _call_at(address, 0, workers, arguments)
    else:
        for worker in numba.prange(workers):
            _call_at(address, worker, workers, arguments)


def _addresses_of(function: Callable[..., None]) -> Any:
    """An intrinsic for the addresses of a kernel and of its arguments.

    Called by name inside the parallel loop, a kernel would be optimised four times over.
    """
    share = numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

    @intrinsic
    def addresses(typing_context: Any, arguments: Any) -> Any:
        announce_compiling()
        share.compile(kinds := (types.intp, types.intp, *arguments))
        result = share.overloads[kinds]

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = cgutils.alloca_once_value(builder, args[0])
            entry = ir.Function(builder.module, _SHARE, builder.module.get_unique_name("share"))
            entry.linkage, inner = "internal", ir.IRBuilder(entry.append_basic_block())
            values = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(entry.args[2], place.type)))
            context.add_linking_libs([result.library])
            context.call_internal_no_propagate(
                inner, result.fndesc, result.signature, [*entry.args[:2], *values]
            )
            inner.ret_void()
            pair = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (entry, place)]
            return context.make_tuple(builder, signature.return_type, pair)

        return types.UniTuple(types.intp, 2)(arguments), generate

    return addresses


def _start(workers: int, arguments: tuple) -> None:
    _each_worker(workers, *addresses(arguments))  # type: ignore[name-defined]  # noqa: F821


def threaded(function: Callable[..., None]) -> Callable[..., None]:
    """Compile ``function(worker, workers, *arguments)``, to be called with the arguments alone."""
    # A copy with its own globals and its own place in the cache: Numba would not find a closure there again.
    code = _start.__code__.replace(co_filename=function.__code__.co_filename)
    copy = FunctionType(code, {**globals(), "addresses": _addresses_of(function)})
    copy.__qualname__ = f"start_{function.__name__}"
    start = compiled(copy)

    def launch(*arguments: Any) -> None:
        global _pool_owner
        threads, workers = torch.get_num_threads(), worker_count()
        with _POOL if workers > 1 else nullcontext():
            _pool_owner = _pool_owner or os.getpid()
            numba.set_num_threads(workers)
            # Starting Numba's pool resets the thread count of the OpenMP runtime that it shares with torch.
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
            start(workers, arguments)

    return launch


@helper
def portion(jobs: int, worker: int, workers: int) -> range:
    """The same in every run, so that sums repeat exactly."""
    return range(jobs * worker // workers, jobs * (worker + 1) // workers)
