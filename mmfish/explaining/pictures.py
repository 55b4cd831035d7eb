"""A probe's pictures."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from mmfish.explaining.probe import Deformation, Maps, Probe
from mmfish.figures.canvas import Draw
from mmfish.labels.images import resize

_SHOWN_SIDE, _CHANNELS = 960, 4
_CHOSEN = "#ff3cc8"


class Pictures:
    """Of the detection ``index``, in the BGR ``image`` that ``probe`` saw."""

    def __init__(self, probe: Probe, image: np.ndarray, index: int) -> None:
        self.probe, self.index, self.box = probe, index, probe.found.boxes[index]
        self.width, self.height = probe.found.image_size
        self.image = resize(image, min(max(image.shape), _SHOWN_SIDE))[..., ::-1]
        self.subject = (
            f"fish {index + 1}: {probe.found.names[index]}, confidence {probe.found.scores[index]:.2f}"
        )

    def drawers(self) -> dict[str, Draw]:
        """Those that the model has, by file name."""
        drawers: dict[str, Draw] = {"detections": self._detections, "feature_maps": self._feature_maps}
        if cams := self.probe.grad_cams(self.index):
            drawers["grad_cam"] = partial(self._grad_cam, cams)
        if self.probe.deformations:
            drawers["sampling_points"] = self._sampling_points
        return drawers

    def _grid(
        self, title: str, count: int, columns: int, aspect: float, side: float = 3
    ) -> tuple[Figure, list[Axes]]:
        columns, rows = min(columns, count), -(-count // columns)
        height = side * min(max(aspect, 0.4), 1.5)
        figure = Figure((max(side * columns, 7), (height + 0.3) * rows + 0.5), layout="constrained")
        figure.suptitle(title)
        panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for panel in panels:
            panel.set_axis_off()
            panel.set(xlim=(0, self.width), ylim=(self.height, 0), aspect=1, autoscale_on=False)
        return figure, panels

    def _photo(self, panel: Axes) -> None:
        panel.imshow(self.image, extent=(0, self.width, self.height, 0))
        self._outline(panel, self.box, _CHOSEN)

    def _outline(self, panel: Axes, box: Any, colour: str) -> None:
        panel.add_patch(
            Rectangle(box[:2], *(box[2:] - box[:2]), fill=False, edgecolor=colour, linewidth=1.2, zorder=3)
        )

    def _overlay(self, panel: Axes, values: np.ndarray, like: Tensor, **style: Any) -> None:
        (left, top), (right, bottom) = self.probe.to_image(np.array([(0, 0), values.shape[::-1]]) - 0.5, like)
        panel.imshow(values, extent=(left, right, bottom, top), **style)

    def _name(self, maps: Maps) -> str:
        return f"{maps.name}, stride {self.probe.strides(maps.values)[0]:.0f}"

    def _detections(self) -> Figure:
        figure, (panel,) = self._grid(self.subject, 1, 1, self.height / self.width, side=8)
        self._photo(panel)
        for index, box in enumerate(self.probe.found.boxes):
            colour = _CHOSEN if index == self.index else "yellow"
            self._outline(panel, box, colour)
            panel.text(box[0], box[1], str(index + 1), va="top", bbox={"color": colour, "pad": 1}, fontsize=8)
        return figure

    def _grad_cam(self, cams: Sequence[tuple[Maps, np.ndarray]]) -> Figure:
        figure, panels = self._grid(f"Grad-CAM of {self.subject}", len(cams), 4, self.height / self.width)
        for panel, (maps, heat) in zip(panels, cams, strict=True):
            self._photo(panel)
            self._overlay(
                panel,
                heat,
                maps.values,
                cmap="turbo",
                alpha=0.55,
                vmin=0,
                vmax=heat.max() or 1,
                interpolation="bilinear",
            )
            panel.set_title(self._name(maps))
        return figure

    def _feature_maps(self) -> Figure:
        title = (
            f"Feature maps: the mean of each level, and the channels that stand out most on\n{self.subject}"
        )
        columns = _CHANNELS + 1
        figure, panels = self._grid(
            title, len(self.probe.maps) * columns, columns, self.height / self.width, side=2
        )
        for row, maps in enumerate(self.probe.maps):
            values = maps.values[0].detach().cpu().numpy()
            centres = self.probe.to_image(np.indices(values.shape[1:])[::-1].transpose(1, 2, 0), maps.values)
            outside = np.maximum(self.box[:2] - centres, centres - self.box[2:]).max(2)
            inside = outside <= max(outside.min(), 0)  # at least the nearest cell
            contrast = (values[:, inside].mean(1) - values.mean((1, 2))) / (values.std((1, 2)) + 1e-6)
            shown = {self._name(maps): values.mean(0)}
            shown |= {f"channel {at}": values[at] for at in np.argsort(-contrast)[:_CHANNELS]}
            for panel, (name, plane) in zip(panels[row * columns :], shown.items(), strict=False):
                self._overlay(panel, plane, maps.values, cmap="viridis")
                self._outline(panel, self.box, _CHOSEN)
                panel.set_title(name)
        return figure

    def _sampling_points(self) -> Figure:
        blocks: dict[str, list[Deformation]] = {}  # a block's two snakes share a panel
        for layer in self.probe.deformations:
            blocks.setdefault(layer.name.rpartition(".conv2")[0] or layer.name, []).append(layer)
        title = f"Where each deformable layer reads for the centre of {self.subject}\n"
        title += "White crosses are a plain convolution's taps. A DCN's dots grow with their weight."
        figure, panels = self._grid(title, len(blocks), 3, 1, side=3.4)
        for panel, (name, layers) in zip(panels, blocks.items(), strict=True):
            self._photo(panel)
            reach = [self.box.reshape(2, 2)]
            for index, layer in enumerate(layers):
                points, regular, weights = self.probe.taps(layer, (self.box[:2] + self.box[2:]) / 2)
                colour, is_snake = ("yellow", "cyan")[index % 2], layer.kind == "snake"
                panel.plot(*regular.T, "+", color="white", markersize=5)
                for line in [points] if is_snake else np.stack([regular, points], 1):
                    panel.plot(*line.T, color=colour, linewidth=1)
                sizes = 18 if is_snake else 6 + 50 * weights
                panel.scatter(points[:, 0], points[:, 1], sizes, colour, edgecolors="black", zorder=4)
                reach += [points, regular]
            corners = np.concatenate(reach)
            centre, half = (corners.min(0) + corners.max(0)) / 2, 0.6 * np.ptp(corners, axis=0).max()
            stride = self.probe.strides(layers[0].masks)[0]
            panel.set(xlim=(centre[0] - half, centre[0] + half), ylim=(centre[1] + half, centre[1] - half))
            panel.set_title(f"{layers[0].kind}, stride {stride:.0f}\n{name}", fontsize=8)
        return figure
