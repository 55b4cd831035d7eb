"""Progress on stderr, for work that turns out to be long."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable | None, description: str, **options: Any) -> tqdm:
    """A bar on a terminal. In a log file it would be noise, so there it appears only now and then."""
    seconds = 0.5 if sys.stderr.isatty() else 30
    is_first_process = os.environ.get("RANK", "0") == "0"
    return tqdm(
        items, description, leave=False, delay=seconds, mininterval=seconds, maxinterval=2 * seconds,
        disable=not is_first_process, **options,
    )  # fmt: skip
