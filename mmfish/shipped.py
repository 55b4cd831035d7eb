"""The trained models that come with the package."""

import os
from os import PathLike
from pathlib import Path

FOLDER = Path(__file__).parent / "weights"


def find_model(model: str | PathLike) -> Path:
    """A shipped model's file for its name. A user's own file of that name comes first."""
    shipped = {path.stem: path for path in FOLDER.glob("*.pth")}
    path = Path(model).expanduser()
    return path if os.path.isfile(path) else shipped.get(str(model).lower().removesuffix(".pth"), path)
