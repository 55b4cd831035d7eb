"""CSV in which users' names stay text."""

import csv
import io
from collections.abc import Iterable
from typing import Any


def inert(cell: Any) -> Any:
    """A spreadsheet would take such a text for a formula."""
    return "'" + cell if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def csv_bytes(rows: Iterable[Iterable[Any]], for_excel: bool = False) -> bytes:
    """Excel needs a byte-order mark to see that it is UTF-8, and programs are better off without."""
    csv.writer(text := io.StringIO()).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig" if for_excel else "utf-8", "backslashreplace")
