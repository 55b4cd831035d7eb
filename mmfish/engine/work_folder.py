"""Which folder a run writes to, and which checkpoint it resumes from."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from mmfish.errors import InputError
from mmfish.files import PARTIAL_SUFFIX, is_unused, new_numbered_folder, numbered_folders, require_unused

BEST, LAST, METRICS, PICTURE, CONFIG = (
    "best.pth",
    "last_checkpoint",
    "metrics.json",
    "predictions.jpg",
    "config.py",
)
SPLITS, HISTORY, ANALYSIS, FIGURES = "split.json", "history.json", "analysis.json", "figures"
CONFIG_HEADER = "# The config of this mmfish run, with all settings applied.\n"
_EPOCH_FILE = re.compile(r"epoch_(\d+)\.pth")
_LOG_FOLDER = re.compile(r"\d{8}_\d{6}")


def epoch_checkpoints(folder: Path) -> list[Path]:
    """Oldest first. These count, not ``last_checkpoint``, whose path goes stale when the folder moves."""
    matches = filter(None, (_EPOCH_FILE.fullmatch(path.name) for path in folder.glob("epoch_*.pth")))
    return [folder / match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def _is_set_up_only(path: Path) -> bool:
    if path.name == CONFIG:
        return path.read_bytes().startswith(CONFIG_HEADER.encode())
    return bool(_LOG_FOLDER.fullmatch(path.name)) or path.suffix == PARTIAL_SUFFIX


def find_resume(named: Path | None, runs: Path, checkpoint: Path | None) -> tuple[Path | None, Path | None]:
    """The folder to go on in (None for a new numbered one), and the checkpoint (None to start afresh)."""
    if checkpoint is not None:
        is_newest = epoch_checkpoints(checkpoint.parent)[-1:] == [checkpoint]
        if is_newest and (named is None or named.resolve() == checkpoint.parent.resolve()):
            return checkpoint.parent, checkpoint
        if named is not None and checkpoint.is_file():
            require_unused(named, f"{checkpoint} is not its newest checkpoint; name a new --work-dir.")
        return named, checkpoint
    if named is None:
        earlier = numbered_folders(runs, "run")
        if not earlier:
            raise InputError(f"{runs}: holds no run to resume; name one with --work-dir")
        named = earlier[max(earlier)]
    if checkpoints := epoch_checkpoints(named):
        return named, checkpoints[-1]
    if not is_unused(named) and not (named.is_dir() and all(map(_is_set_up_only, named.iterdir()))):
        raise InputError(f"{named}: holds no epoch_N.pth to resume from, and nothing is overwritten")
    return named, None


def claim(named: Path | None, runs: Path, prefix: str, resuming: bool) -> Path:
    try:
        if named is None:
            return new_numbered_folder(runs, prefix).absolute()
        if not resuming:
            also = ", or pass --resume" if prefix == "run" else ""
            require_unused(named, f"Name a new or empty --work-dir{also}.")
        named.mkdir(parents=True, exist_ok=True)
        for leftover in named.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
    except OSError as error:
        raise InputError(f"{named or runs}: cannot be used as a work folder: {error.strerror}") from error
    return named.absolute()


def release(folder: Path) -> None:
    """Undo a set-up that failed, so that the corrected command can use the same folder."""
    paths = list(folder.iterdir())
    if all(_is_set_up_only(path) or path.name in (LAST, SPLITS, "epoch_0.pth") for path in paths):
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if re.fullmatch(r"(run|test)\d+", folder.name):
            with suppress(OSError):
                folder.rmdir()
