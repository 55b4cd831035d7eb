"""What a study compares: one of the papers' tables, or a user's configs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mmfish.engine.config_files import find_config
from mmfish.errors import InputError


@dataclass
class Design:
    name: str
    title: str
    configs: dict[str, str]  # by row
    against: str
    paper: dict[str, Any] | None = None  # its source, columns and rows


def shipped_studies() -> dict[str, Design]:
    tables = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return {
        name: Design(
            name,
            table["title"],
            {row: cells[0] for row, cells in table["rows"].items()},
            table["against"],
            {
                "source": table["source"],
                "columns": table["columns"],
                "rows": {row: cells[1:] for row, cells in table["rows"].items()},
            },
        )
        for name, table in tables.items()
    }


def list_studies() -> str:
    return "\n".join(
        f"{name:18}{len(design.configs):2} rows  {design.title}" for name, design in shipped_studies().items()
    )


def find_design(names: Sequence[str]) -> Design:
    """One study's name, or configs, of which the first is the baseline."""
    studies = shipped_studies()
    if len(names) == 1 and (name := names[0].lower().replace("-", "_")) in studies:
        return studies[name]
    try:
        paths = [find_config(name).resolve() for name in names]
    except InputError as error:
        if len(names) > 1:
            raise
        raise InputError(f"{names[0]}: is no config, and none of the studies {', '.join(studies)}") from error
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{repeated[0]}: is listed twice")
    stems = Counter(path.stem for path in paths)
    configs = {
        path.stem if stems[path.stem] == 1 else name: str(path)
        for name, path in zip(names, paths, strict=True)
    }
    return Design("study", f"A comparison of {len(configs)} configs", configs, next(iter(configs)))
