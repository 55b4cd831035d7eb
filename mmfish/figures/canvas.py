"""Matplotlib figures in which users' text stays text, in any script."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from mmfish.files import atomic_file

Draw = Callable[[], Figure]
_FONT = "DejaVu Sans"  # it comes with Matplotlib
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # the viewer's fonts draw the letters
    "svg.hashsalt": "mmfish",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def _styled(*more_fonts: str) -> Iterator[None]:
    with (
        matplotlib.rc_context({**_STYLE, "font.family": [_FONT, *more_fonts, "sans-serif"]}),
        warnings.catch_warnings(),
    ):  # type: ignore[dict-item]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@cache
def _letters_of(font_file: str) -> frozenset[int]:
    with suppress(RuntimeError, OSError):
        return frozenset(font_manager.get_font(font_file).get_charmap())
    return frozenset()


def _fonts_for(text: str) -> list[str] | None:
    """Installed fonts for the letters that the default lacks, or None if some letter has none."""
    lacking = {ord(letter) for letter in text if not letter.isspace()} - _letters_of(
        font_manager.findfont(_FONT)
    )
    names = []
    for font in font_manager.fontManager.ttflist if lacking else ():
        is_plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if is_plain and (covered := lacking & _letters_of(font.fname)):
            lacking -= covered
            names.append(font.name)
    return None if lacking else names


def as_svg(draw: Draw) -> str:
    text = io.StringIO()
    with _styled():
        draw().savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def save_figure(draw: Draw, stem: Path) -> Path:
    """As PNG, or as SVG if this computer has no font for some letters."""
    with _styled():
        figure = draw()
        fonts = _fonts_for("".join(text.get_text() for text in figure.findobj(Text)))
    path = stem.with_name(stem.name + (".svg" if fonts is None else ".png"))
    with atomic_file(path) as file, _styled(*fonts or ()):
        if fonts is None:
            file.write(as_svg(draw).encode(errors="replace"))
        else:
            (draw() if fonts else figure).savefig(file, format="png", dpi=130)
    return path
