"""Images that were decoded and scaled, kept for the next epoch."""

import os
import shutil
import tempfile
import threading
from collections.abc import Hashable
from contextlib import suppress

import numpy as np
from torch.utils.data import get_worker_info


class ImageCache:
    """They lie in a nameless temporary file. The system holds it in spare memory, and gives that up at need.

    Args:
        limit_mb: The most to take over all loader workers, unless a quarter of the free space is less.
    """

    def __init__(self, limit_mb: float) -> None:
        self.limit_mb = limit_mb
        self._owner: int | None = None

    def __reduce__(self) -> tuple:
        return ImageCache, (self.limit_mb,)

    def open(self) -> None:
        """Each process needs a file of its own, since a forked one would share its position."""
        if self._owner != os.getpid():
            self._file, self._lock = tempfile.TemporaryFile(buffering=0), threading.Lock()  # noqa: SIM115
            self._places: dict[Hashable, tuple[int, tuple[int, ...]]] = {}
            worker, free = get_worker_info(), shutil.disk_usage(tempfile.gettempdir()).free
            self._limit = min(self.limit_mb * 2**20, free / 4) / (worker.num_workers if worker else 1)
            self._owner, self._used = os.getpid(), 0

    def get(self, key: Hashable) -> np.ndarray | None:
        self.open()
        if key not in self._places:
            return None
        start, shape = self._places[key]
        image = np.empty(shape, np.uint8)
        with self._lock:
            self._file.seek(start)
            return image if self._file.readinto(image.data) == image.nbytes else None

    def put(self, key: Hashable, image: np.ndarray) -> None:
        with self._lock, suppress(OSError):  # on a full disk, it is decoded again
            if self._used + image.nbytes <= self._limit:
                self._file.seek(self._used)
                if self._file.write(image.data) == image.nbytes:
                    self._places[key] = (self._used, image.shape)
                    self._used += image.nbytes
