"""What ``predict`` leaves in its folder. It grows with each picture, so a stop loses nothing."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mmfish.errors import InputError
from mmfish.files import GrowingFile, atomic_file, write_json
from mmfish.inference.detections import Detections
from mmfish.inference.frames import Frame
from mmfish.inference.live import LiveSource
from mmfish.spreadsheets import csv_bytes

CSV, COCO, DRAWN, LIVE = "detections.csv", "detections.json", "drawn", "stream.json"
HEADER = ("source", "frame", "time_s", "class", "score", "x1", "y1", "x2", "y2")


def detection_rows(found: Detections) -> list[tuple]:
    place = (found.source, found.frame, round(found.time_s, 3))
    scores, boxes = found.scores.astype(float).round(5).tolist(), found.boxes.astype(float).round(2).tolist()
    return [(*place, name, score, *box) for name, score, box in zip(found.names, scores, boxes, strict=True)]


class _CocoFile:
    """Its two long lists wait on disk."""

    def __init__(self, path: Path, classes: Sequence[str]) -> None:
        self.path, self.classes = path, classes
        self._lists = {name: tempfile.TemporaryFile(dir=path.parent) for name in ("images", "annotations")}  # noqa: SIM115
        self._counts: Counter[str] = Counter()

    def _append(self, name: str, entries: list[dict[str, Any]]) -> None:
        first = self._counts[name] + 1
        text = json.dumps([{"id": number, **entry} for number, entry in enumerate(entries, first)])[1:-1]
        self._counts[name] += len(entries)
        self._lists[name].write(f",\n{text}".encode() if text else b"")

    def add(self, found: Detections, rows: list[tuple], is_video: bool) -> None:
        image = {"file_name": found.source, "width": found.image_size[0], "height": found.image_size[1]}
        self._append("images", [image | ({"frame": found.frame, "time_s": found.time_s} if is_video else {})])
        annotations = [
            {
                "image_id": self._counts["images"],
                "category_id": label + 1,
                "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                "area": round((x2 - x1) * (y2 - y1), 2),
                "iscrowd": 0,
                "score": score,
            }
            for label, (*_, score, x1, y1, x2, y2) in zip(found.labels.tolist(), rows, strict=True)
        ]
        self._append("annotations", annotations)

    def close(self) -> None:
        head = {
            "info": {"description": "model-labelled by mmfish predict"},
            "categories": [{"id": label + 1, "name": name} for label, name in enumerate(self.classes)],
        }
        with atomic_file(self.path) as file, self._lists["images"], self._lists["annotations"]:
            file.write(json.dumps(head)[:-1].encode())
            for name, entries in self._lists.items():
                file.write(f',\n"{name}": ['.encode())
                entries.seek(1)  # past the first comma
                shutil.copyfileobj(entries, file)
                file.write(b"]")
            file.write(b"}\n")


class Outputs(ExitStack):
    def __init__(
        self, folder: Path, classes: Sequence[str], files: Sequence[Path] | None, draw: bool
    ) -> None:
        super().__init__()
        self.folder, self.frames = folder, 0
        self._classes, self._files, self._draw = classes, files, draw
        self._found: Counter[str] = Counter()

    def _open(self) -> None:
        """Not before the first result, so that a source that fails leaves the folder free."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._csv = self.enter_context(GrowingFile(self.folder / CSV))
        self._csv.append(csv_bytes([HEADER]))
        self._coco = _CocoFile(self.folder / COCO, self._classes)
        self.callback(self._coco.close)
        if self._draw:
            from mmfish.inference.drawn import DrawnFiles

            root = (
                os.path.commonpath([os.path.abspath(file.parent) for file in self._files])
                if self._files
                else None
            )
            self._drawn = DrawnFiles(self.folder / DRAWN, root)
            self.callback(self._drawn.close)

    def add(self, frame: Frame, found: Detections) -> None:
        try:
            if not self.frames:
                self._open()
            self._csv.append(csv_bytes(rows := detection_rows(found)))
            self.frames += 1
            self._found.update(found.names)
            self._coco.add(found, rows, frame.is_video)
            if self._draw:
                self._drawn.add(frame, found)
        except OSError as error:
            with suppress(OSError, InputError):
                self.close()
            raise InputError(f"{self.folder}: cannot be written: {error.strerror}") from error

    def summary(self) -> str:
        found = ", ".join(f"{count} {name}" for name, count in self._found.most_common()) or "nothing"
        return f"Found {found} in {self.frames} picture{'s' * (self.frames != 1)}"

    def describe_live(self, source: LiveSource) -> None:
        if self.frames:
            counts = {"frames_received": source.received, "frames_dropped": source.dropped}
            times = {"started_at_unix": source.started_at, "outages_s": source.gaps}
            write_json(self.folder / LIVE, {"source": source.name, **counts, **times})
