"""Label files as text and as JSON, within limits."""

import json
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 1 << 30


class BadFile(Exception):
    """The cause, without the name of the file."""


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise BadFile(f"is larger than the limit of {limit >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise BadFile(f"cannot be read: {error.strerror}") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except json.JSONDecodeError as error:
        raise BadFile(f"line {error.lineno}, column {error.colno}: is not valid JSON: {error.msg}") from error
    except UnicodeDecodeError as error:
        raise BadFile("is not UTF-8 text; save it as UTF-8") from error
    except (RecursionError, ValueError) as error:
        raise BadFile("is nested too deeply or holds too long a number to be a label file") from error
