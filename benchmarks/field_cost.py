"""What tracking and logging cost at 50 fish a frame, and memory over a long video. All is GENERATED.

python benchmarks/field_cost.py --model trained_on_ponds.onnx [--only overhead|hour|day]
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

import av
import numpy as np
from field_truth import DEAD, FISH, THRESHOLD, noisy_detections

from mmfish import cli
from mmfish.field.counting.counter import FishCounter
from mmfish.field.patrol.log import PatrolLog
from mmfish.field.patrol.watcher import Watcher
from mmfish.inference.detector import Detector
from mmfish.inference.frames import Frame
from mmfish.labels.fitting import resized
from mmfish.labels.pond_videos import RATE, pond_scene, write_video
from mmfish.labels.ponds import CLASSES, SHAPES, draw_water, paint, placed


def megabytes() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def school(frames: int) -> Iterator[np.ndarray]:
    """45 fish and 5 dead ones, at 1080p."""
    random = np.random.default_rng(0)
    water, shapes = draw_water(random, 640, 360), [SHAPES[index % 10 == 0](random) for index in range(50)]
    for number in range(frames):
        image = water.copy()
        for index, shape in enumerate(shapes):
            centre = np.array([50 + 60 * (index % 10), 45 + 68 * (index // 10)]) + 12 * np.sin(
                number / 15 + index
            )
            paint(image, placed(shape, 28, index, centre)[0])
        yield resized(image, (1920, 1080))


def overhead(model: str, scratch: Path, frames: int = 150) -> None:
    video = write_video(scratch / "school.mp4", school(frames), 30)
    print(f"{len(Detector(model, img_size=640)(next(school(1))))} detections a frame")
    seconds: dict[str, list[float]] = {"predict": [], "count": [], "patrol": []}
    for _ in range(3):
        for command, times in seconds.items():
            start, out = time.perf_counter(), tempfile.mkdtemp(dir=scratch)
            with redirect_stdout(StringIO()):
                cli.main([command, str(video), "--model", model, "--img-size=640", "--out", out])
            times.append(time.perf_counter() - start)
    for command, times in seconds.items():
        added = min(times) / min(seconds["predict"]) - 1
        print(f"{command:8} {1000 * min(times) / frames:5.1f} ms a frame, {added:+.1%}")


def hour(model: str, scratch: Path) -> None:
    """An hour at 15 frames a second, by copying a minute's packets."""
    minute = write_video(scratch / "minute.mp4", (pixels for pixels, _ in pond_scene(0, 60, fish=60)))
    with av.open(str(scratch / "hour.mp4"), "w") as whole:
        for repeat in range(60):
            with av.open(str(minute)) as part:
                stream = whole.streams[0] if repeat else whole.add_stream_from_template(part.streams.video[0])
                for packet in part.demux():
                    if packet.pts is not None and packet.dts is not None and packet.time_base:
                        shift = round(60 * repeat / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        whole.mux(packet)
    for found in Detector(model, img_size=64).stream(scratch / "hour.mp4"):
        if (found.frame + 1) % (600 * RATE) == 0:
            print(f"predict, minute {found.time_s / 60:.0f}: {megabytes()}", flush=True)


def day(model: str, scratch: Path) -> None:
    """A day at one frame a second, from noisy detections."""
    scene, random = list(pond_scene(0, 20, fish=10, panning=True)), np.random.default_rng(0)
    counter = FishCounter(CLASSES, [FISH], THRESHOLD, lambda table, rows: None)
    with closing(PatrolLog(scratch / "log")) as log:
        log.begin("day", "", {}, False, None)
        watcher = Watcher(log, "day", DEAD, THRESHOLD)
        for second in range(86400):
            pixels, truths = scene[second % len(scene)]
            frame, found = Frame(pixels, "", second, second), noisy_detections(truths, second * RATE, random)
            counter.add(frame, found)
            watcher.add(frame, found)
            if (second + 1) % 21600 == 0:
                print(f"count and patrol, hour {second / 3600:.0f}: {megabytes()}", flush=True)


def main() -> None:
    parts = {"overhead": overhead, "hour": hour, "day": day}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--only", choices=parts, default="overhead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[args.only](args.model, Path(scratch))  # type: ignore[operator]


if __name__ == "__main__":
    main()
