"""A study's work, in order: the estimate, the runs, and the latencies."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from mmfish.engine import work_folder
from mmfish.engine.devices import pick_device
from mmfish.files import write_text
from mmfish.progress import progress
from mmfish.study import jobs
from mmfish.study.planning import Run
from mmfish.study.workers import Job, Slot, run_jobs


def find_slots(names: Sequence[str] | None, jobs_each: int) -> list[Slot]:
    """By default every GPU, or else the CPU. The slots share its threads."""
    names = names or [f"cuda:{index}" for index in range(torch.cuda.device_count())] or ["cpu"]
    devices = [str(pick_device(name)) for name in names] * jobs_each
    return [Slot(device, max(torch.get_num_threads() // len(devices), 1)) for device in devices]


def unfinished(runs: Sequence[Run]) -> list[Run]:
    """Rows that are the same in all but name share a run."""
    return list({run.folder: run for run in runs if not run.folder.is_finished}.values())


def _epochs_left(run: Run) -> int:
    saved = work_folder.epoch_checkpoints(run.folder.training)
    return run.cfg.train_cfg.max_epochs - (int(saved[-1].stem.removeprefix("epoch_")) if saved else 0)


def estimate(runs: Sequence[Run], slots: Sequence[Slot]) -> dict[str, float]:
    """Prints the time that ``runs`` will take. Returns the seconds of an epoch, for the rows that start."""
    rows, seconds = list({run.row: run for run in runs}.values()), {}
    print(f"Timing a few steps of {len(rows)} config{'s' * (len(rows) > 1)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        probes = [Job(jobs.time_an_epoch, (run.cfg,), Path(scratch) / "log.txt") for run in rows]
        for ended in filter(None, run_jobs(probes, slots)):
            run = rows[ended.job]
            if ended.failure:
                print(f"  {run.row}: does not start: {ended.failure}", flush=True)
                continue
            seconds[run.row] = ended.value
            whole = tqdm.format_interval(ended.value * run.cfg.train_cfg.max_epochs)
            print(f"  {run.row}: about {whole} a run", flush=True)
    busy_until = [0.0] * len(slots)
    for run in runs:
        busy_until[busy_until.index(min(busy_until))] += seconds.get(run.row, 0) * _epochs_left(run)
    where = ", ".join(slot.device for slot in slots)
    print(f"Estimated time: about {tqdm.format_interval(max(busy_until))} on {where}", flush=True)
    return seconds


def make_runs(runs: Sequence[Run], slots: Sequence[Slot], epoch_seconds: dict[str, float]) -> None:
    def work_left() -> float:
        return sum(epoch_seconds.get(run.row, 0) * _epochs_left(run) for run in pending.values())

    for run in runs:
        run.folder.failure_file.unlink(missing_ok=True)
    pending = dict(enumerate(runs))
    total = work_left()
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with progress(None, "study", total=total or None, bar_format=layout, smoothing=0) as bar:
        for ended in run_jobs(
            [Job(jobs.make_run, (run.cfg, run.folder), run.folder.log) for run in runs], slots
        ):
            if ended:
                run = pending.pop(ended.job)
                if ended.failure:
                    write_text(run.folder.failure_file, ended.failure)
                    outcome = f"FAILED: {ended.failure} (see {run.folder.log})"
                else:
                    outcome = "mAP50 {mAP50:.3f}  mAP50_95 {mAP50_95:.3f}".format(
                        **run.folder.result()["scores"]
                    )
                bar.clear()
                print(f"[{len(runs) - len(pending)}/{len(runs)}] {run}: {outcome}", flush=True)
            bar.update(min(max(total - work_left(), 0), total) - bar.n)


def time_latencies(runs: Sequence[Run], device: str) -> str:
    """For each row's first finished run, with nothing else running. Returns the hardware's name."""
    slot = Slot(device, torch.get_num_threads())
    hardware = jobs.hardware_name(*slot)
    firsts = {run.row: run.folder for run in reversed(runs) if run.folder.is_finished}.values()
    images = {
        folder: folder.result()["analysis"]["shown"][0]["path"]
        for folder in firsts
        if hardware not in folder.latencies()
    }
    if images:
        print(f"Timing {len(images)} model{'s' * (len(images) > 1)} on {hardware}", flush=True)
        timing = Job(jobs.time_models, (images, hardware), next(iter(images)).log)
        for ended in filter(None, run_jobs([timing], [slot])):
            if ended.failure:
                print(f"Not all latencies were measured: {ended.failure}", flush=True)
    return hardware
