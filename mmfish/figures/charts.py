"""Training curves, PR and F1 curves, and the confusion matrix."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Analysis = Mapping[str, Any]
Rows = Mapping[str, Sequence[Analysis]]  # each row's name, and its runs
_MOST_CLASSES = 30  # in one chart
_DASHES = ("-", "--", ":")


def _style(index: int) -> dict[str, Any]:
    return {"color": matplotlib.colormaps["tab10"](index % 10), "linestyle": _DASHES[index // 10 % 3]}


def _short(name: str) -> str:
    return name if len(name) <= 40 else name[:39] + "…"


def _panels(count: int, analyses: Sequence[Analysis], title: str) -> tuple[Figure, list[Axes]]:
    figure = Figure((3.6 * count + 2.4, 3.5), layout="constrained")
    figure.suptitle(title + " (GENERATED images)" * any(analysis["generated_data"] for analysis in analyses))
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.grid(alpha=0.25)
    return figure, panels


def _legend(panel: Axes, lines: Mapping[str, Any]) -> None:
    # A label that starts with an underscore would be left out.
    labels = [f" {_short(name)}" for name in lines]
    panel.legend(
        list(lines.values()), labels, loc="upper left", bbox_to_anchor=(1, 1), ncols=len(lines) // 17 + 1
    )


def training_curves(rows: Rows) -> Figure:
    """A line for each row's mean, in a band from its lowest seed to its highest."""
    titles = {"loss": "training loss", "mAP50": "validation mAP50", "mAP50_95": "validation mAP50-95"}
    figure, panels = _panels(3, [run for runs in rows.values() for run in runs], "Training")
    lines = {}
    for panel, (key, title) in zip(panels, titles.items(), strict=True):
        for index, (name, runs) in enumerate(rows.items()):
            series = [{at["epoch"]: at[key] for at in run["history"] if key in at} for run in runs]
            epochs = sorted(set.intersection(*map(set, series)))
            values = np.array([[run[epoch] for epoch in epochs] for run in series])
            (lines[name],) = panel.plot(
                epochs, values.mean(0), marker="." * (len(epochs) < 12), **_style(index)
            )
            panel.fill_between(
                epochs, values.min(0), values.max(0), color=lines[name].get_color(), alpha=0.15, lw=0
            )
        panel.set(xlabel="epoch", ylabel=title)
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if len(rows) > 1:
        _legend(panels[-1], lines)
    return figure


def _curves(
    groups: Mapping[str, Sequence[Mapping]], analyses: Sequence[Analysis], bold: str | None = None
) -> Figure:
    figure, (by_recall, by_confidence) = _panels(2, analyses, "Precision, recall and F1 at IoU 0.5")
    lines = {}
    for index, (name, curves) in enumerate(groups.items()):
        precision, f1 = (np.mean([curve[key] for curve in curves], 0) for key in ("precision", "f1"))
        style = {"color": "black", "linewidth": 2.2} if name == bold else _style(index)
        (lines[name],) = by_recall.plot(np.linspace(0, 1, len(precision)), precision, **style)
        by_confidence.plot(analyses[0]["confidences"], f1, **style)
    by_recall.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    by_confidence.set(xlabel="confidence threshold", ylabel="F1", xlim=(0, 1), ylim=(0, None))
    _legend(by_confidence, lines)
    return figure


def curves_by_class(analysis: Analysis) -> Figure:
    curves, mean = analysis["curves"], "(mean of the classes)"
    groups = {name: [curve] for name, curve in curves.items() if len(curves) <= _MOST_CLASSES}
    return _curves(groups | ({mean: list(curves.values())} if len(curves) > 1 else {}), [analysis], mean)


def curves_by_row(rows: Rows) -> Figure:
    """Each line is a mean over classes and seeds."""
    groups = {
        name: [curve for run in runs for curve in run["curves"].values()] for name, runs in rows.items()
    }
    return _curves(groups, [run for runs in rows.values() for run in runs])


def confusion_matrix(analysis: Analysis) -> Figure:
    """Shaded by each cell's share of its row. Of many classes, those with the most objects are shown."""
    counts = np.array(analysis["confusion"])
    kept = sorted(np.argsort(-counts[:-1].sum(1), kind="stable")[:_MOST_CLASSES].tolist())
    names = [_short(analysis["classes"][label]) for label in kept]
    shares = (counts / np.maximum(counts.sum(1, keepdims=True), 1))[np.ix_([*kept, -1], [*kept, -1])]
    counts = counts[np.ix_([*kept, -1], [*kept, -1])]
    side = 2.4 + 0.36 * len(counts) + 0.04 * max(map(len, names))
    figure = Figure((side + 0.3, side), layout="constrained")
    panel = figure.subplots()
    panel.pcolormesh(*[np.arange(len(counts))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            panel.text(column, row, str(count), ha="center", va="center", color=colour)
    panel.set_xticks(range(len(counts)), [*names, "(missed)"], rotation=45, ha="right")
    panel.set_yticks(range(len(counts)), [*names, "(false alarm)"])
    panel.set(xlabel="detected as", ylabel="labelled as", aspect=1)
    panel.invert_yaxis()
    title = (
        f"At confidence {analysis['threshold']:.3f} and IoU 0.5"
        + ", GENERATED images" * analysis["generated_data"]
    )
    figure.suptitle(textwrap.fill(title, 40))
    return figure
