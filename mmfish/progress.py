"""Progress on stderr, for work that turns out to be long."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _LogLines(tqdm):
    """Whole lines, where there is no terminal to redraw a bar on."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(self, file=sys.stderr, flush=True)
        return False

    def clear(self, nolock: bool = False) -> None:
        pass


def progress(items: Iterable | None, description: str, **options: Any) -> tqdm:
    kind, seconds = (tqdm, 0.5) if sys.stderr.isatty() else (_LogLines, 30)
    timing = {"delay": seconds, "mininterval": seconds, "maxinterval": 2 * seconds}
    is_first_process = os.environ.get("RANK", "0") == "0"
    return kind(items, description, leave=False, disable=not is_first_process, **timing, **options)
