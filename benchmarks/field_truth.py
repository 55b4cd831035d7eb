"""count and patrol on GENERATED videos with known truth: from noisy detections, or through a model.

python benchmarks/field_truth.py [--model trained_on_ponds.onnx] [--seeds N] [--seconds S]
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from mmfish.boxes import centre, iou
from mmfish.field.counting.counter import FishCounter
from mmfish.field.counting.regions import parse_regions
from mmfish.field.patrol.log import PatrolLog
from mmfish.field.patrol.watcher import Watcher
from mmfish.field.tracking import WEAK_SHARE
from mmfish.inference.detections import Detections
from mmfish.inference.detector import Detector
from mmfish.inference.frames import Frame
from mmfish.inference.sources import file_frames
from mmfish.labels.pond_videos import RATE, Truth, pond_scene, write_video
from mmfish.labels.ponds import CLASSES

SIZE, THRESHOLD, SEEN = (320, 192), 0.4, 0.5
FISH, DEAD = 0, 1
Observed = Iterator[tuple[Frame, Detections, list[Truth]]]


def noisy_detections(truths: list[Truth], number: int, random: np.random.Generator) -> Detections:
    """Corners jitter by 3%. 5% are missed, 5% get a random class, and every fifth frame a false box."""
    rows = []
    for truth in truths:
        if truth.visible >= SEEN and random.random() > 0.05:
            box = truth.box.clip(0, SIZE * 2) + random.normal(0, 0.03, 4) * np.tile(
                np.ptp(truth.box.reshape(2, 2), axis=0), 2
            )
            label = truth.label if random.random() > 0.05 else random.integers(len(CLASSES))
            rows.append((*box, random.uniform(0.45, 0.95), label))
    if random.random() < 0.2:
        corner = random.uniform(0, 1, 2) * SIZE * 0.85
        rows.append(
            (*corner, *(corner + random.uniform(15, 30, 2)), random.uniform(0.2, 0.7), random.integers(2))
        )
    table = np.array(sorted(rows, key=lambda row: -row[4]), np.float32).reshape(-1, 6)
    return Detections(
        table[:, :4], table[:, 4], table[:, 5].astype(int), CLASSES, SIZE, "", number, number / RATE
    )


def observe(seed: int, seconds: float, fish: int, panning: bool, detector: Detector | None) -> Observed:
    scene, random = list(pond_scene(seed, seconds, SIZE, fish, panning)), np.random.default_rng(seed)
    if detector is None:
        for number, (pixels, truths) in enumerate(scene):
            yield Frame(pixels, "", number, number / RATE), noisy_detections(truths, number, random), truths
        return
    with tempfile.TemporaryDirectory() as scratch:
        video = write_video(Path(scratch, "pond.mp4"), (pixels for pixels, _ in scene))
        results = detector.look_at(file_frames([video], print), print, detector.score_thr * WEAK_SHARE)
        yield from ((frame, found, scene[frame.number][1]) for frame, found in results)


def count_trial(
    seed: int, seconds: float, detector: Detector | None = None
) -> dict[str, tuple[float, float]]:
    """Each figure as counted, and in truth. There, a fish counts while half of it shows."""
    threshold, gate = (
        detector.score_thr if detector else THRESHOLD,
        parse_regions(["gate=0.45,0,0.45,1"], "line"),
    )
    counter = FishCounter(CLASSES, [FISH], threshold, lambda table, rows: None, gate)
    counts, partly, paths = [], [], defaultdict(list)
    for frame, found, truths in observe(seed, seconds, round(1.5 * seconds), False, detector):
        counter.add(frame, found)
        counts.append(len(seen := [truth for truth in truths if truth.visible >= SEEN]))
        partly.append(sum(truth.visible > 0 for truth in truths))
        for truth in seen:
            paths[truth.identity].append(centre(truth.box)[0] > 0.45 * SIZE[0])
    crossed = Counter(after for path in paths.values() for before, after in pairwise(path) if before != after)
    fish = counter.finish()["classes"]["fish"]
    return {
        "confirmed MaxN": (fish["max_n_confirmed"]["count"], max(counts)),
        "raw MaxN": (fish["max_n_raw"]["count"], max(counts)),
        "confirmed MeanCount": (fish["mean_count_confirmed"], float(np.mean(counts))),
        "  against any part": (fish["mean_count_confirmed"], float(np.mean(partly))),
        "raw MeanCount": (fish["mean_count_raw"], float(np.mean(counts))),
        "tracks": (fish["tracks"], len(paths)),
        "rightward crossings": (fish["crossings"]["gate"]["rightward"], crossed[True]),
        "leftward crossings": (fish["crossings"]["gate"]["leftward"], crossed[False]),
    }


def patrol_trial(seed: int, seconds: float, detector: Detector | None = None) -> Counter[str]:
    """A dead fish is due if it was in view for a second."""
    frames, in_view = [], Counter[int]()
    with tempfile.TemporaryDirectory() as scratch, closing(PatrolLog(Path(scratch, "log"))) as log:
        log.begin("trial", "", {}, False, None)
        watcher = Watcher(log, "trial", DEAD, detector.score_thr if detector else THRESHOLD)
        for frame, found, truths in observe(seed, seconds, round(seconds / 3), True, detector):
            watcher.add(frame, found)
            frames.append([truth for truth in truths if truth.label == DEAD])
            in_view.update(truth.identity for truth in frames[-1] if truth.visible >= SEEN)
        events = log.events()
    reported: Counter[int | None] = Counter()
    for event in events:
        overlaps = {
            t.identity: float(iou(t.box, np.array(json.loads(event["box"])))) for t in frames[event["frame"]]
        }
        reported[
            max((key for key in overlaps if overlaps[key] > 0.2), key=overlaps.__getitem__, default=None)
        ] += 1
    due, false = {identity for identity, count in in_view.items() if count >= RATE}, reported.pop(None, 0)
    return Counter(
        due=len(due),
        reported=len(due & set(reported)),
        duplicates=reported.total() - len(reported),
        false=false,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--img-size", type=int)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    detector = args.model and Detector(args.model, show_distractors=True, img_size=args.img_size)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    print(
        f"GENERATED videos, {args.seeds} of {args.seconds:g} s each, from {args.model or 'noisy detections'}"
    )
    trials = [count_trial(seed, args.seconds, detector) for seed in seeds]
    for name in trials[0]:
        counted, true = np.array([trial[name] for trial in trials]).T
        overall, each = counted.sum() / true.sum() - 1, np.abs(counted - true).sum() / true.sum()
        errors = f"{overall:+.1%} in all, {each:.1%} a video"
        print(f"  {name:20} {counted.sum():6.1f} of {true.sum():6.1f}  {errors}")
    print(
        "  dead fish:", dict(sum((patrol_trial(seed, args.seconds, detector) for seed in seeds), Counter()))
    )


if __name__ == "__main__":
    main()
