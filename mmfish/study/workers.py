"""Running jobs in processes of their own, so that a crash or a lack of memory ends only one."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mmfish.errors import InputError

_TICK_SECONDS = 2


class Slot(NamedTuple):
    """Room for one job at a time."""

    device: str
    threads: int


class Job(NamedTuple):
    function: Callable[..., Any]  # it takes the device first
    arguments: tuple
    log: Path


class Ended(NamedTuple):
    job: int
    value: Any
    failure: str | None


def _end_with_parent() -> None:
    wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
    os._exit(1)


def _work(job: Job, slot: Slot, answer: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(slot.threads)
    with job.log.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        answer.send((job.function(slot.device, *job.arguments), None))
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        answer.send((None, kind + str(error).strip().partition("\n")[0]))


def _context(slots: Sequence[Slot]) -> Any:
    # A server that has done the imports saves each job some seconds. CUDA does not survive its fork.
    if sys.platform != "linux" or any(slot.device != "cpu" for slot in slots):
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mmfish.study.jobs", "mmfish.engine.hooks", "mmfish.evaluation.metric"])
    return context


def _collect(process: Any, answers: Any) -> tuple[Any, str | None]:
    outcome = None
    with answers, suppress(EOFError):
        outcome = answers.recv()
    process.join()
    if outcome is not None:
        return outcome
    if process.exitcode == -9:
        return None, "its process was killed, perhaps for lack of memory; a smaller --batch-size needs less"
    return None, f"its process ended with status {process.exitcode}"


def run_jobs(jobs: Sequence[Job], slots: Sequence[Slot]) -> Iterator[Ended | None]:
    """Yields each job as it ends, and None every few seconds."""
    context, waiting, free = _context(slots), list(enumerate(jobs)), list(slots)
    running: dict[Any, tuple[int, Slot, Any]] = {}
    try:
        while waiting or running:
            while waiting and free:
                (index, job), slot = waiting.pop(0), free.pop(0)
                job.log.parent.mkdir(parents=True, exist_ok=True)
                answers, answer = context.Pipe(duplex=False)
                process = context.Process(target=_work, args=(job, slot, answer))
                process.start()
                answer.close()
                running[answers] = index, slot, process
            for answers in wait(list(running), _TICK_SECONDS):
                index, slot, process = running.pop(answers)
                free.append(slot)
                yield Ended(index, *_collect(process, answers))
            yield None
    finally:
        for _, _, process in running.values():
            process.kill()
            process.join()
