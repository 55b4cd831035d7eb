"""The figures that ``mmfish test`` leaves."""

from functools import partial
from pathlib import Path

from mmfish.figures import charts
from mmfish.figures.canvas import save_figure
from mmfish.figures.tiles import MISTAKES, mistake_tiles, sheet


def write_figures(folder: Path, analysis: charts.Analysis) -> None:
    folder.mkdir()
    if analysis["history"]:
        save_figure(partial(charts.training_curves, {"": [analysis]}), folder / "training")
    save_figure(partial(charts.curves_by_class, analysis), folder / "pr_and_f1")
    save_figure(partial(charts.confusion_matrix, analysis), folder / "confusion_matrix")
    for kind, title in MISTAKES.items():
        if tiles := mistake_tiles(analysis, kind):
            origin = " (GENERATED images)" * analysis["generated_data"]
            save_figure(partial(sheet, title + origin, tiles), folder / kind)
