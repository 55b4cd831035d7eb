"""A study's tables, in no format yet."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mmfish.study.results import Row
from mmfish.study.statistics import LEVEL, Difference, difference

_HEADLINE = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mAP50": "mAP50",
    "mAP50_95": "mAP50-95",
}
_OTHER_APS = {
    "mAP_small": "Small",
    "mAP_medium": "Medium",
    "mAP_large": "Large",
    "paper_mAP50": "Papers' mAP50",
    "paper_mAP50_95": "Papers' mAP50-95",
}


class Figures(NamedTuple):
    """A cell of numbers: as it is printed, and part by part for a spreadsheet."""

    text: str
    parts: dict[str, float | None]
    stands_out: bool = False


Cell = str | Figures
_NONE = Figures("–", {})


@dataclass
class Table:
    name: str
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)


def _number(value: float | None, digits: int = 1) -> Figures:
    return _NONE if value is None else Figures(f"{value:.{digits}f}", {"": value})


def _spread(fractions: Iterable[float]) -> Figures:
    if not (values := [100 * value for value in fractions]):
        return _NONE
    mean, deviation = statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None
    text = f"{mean:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")
    return Figures(text, {"mean": mean, "sd": deviation})


def _interval(gap: Difference | None) -> Figures:
    if gap is None:
        return _NONE
    mean = 100 * gap.mean
    if gap.margin is None:
        return Figures(f"{mean:+.1f}", {"difference": mean, "low": None, "high": None})
    low, high = mean - 100 * gap.margin, mean + 100 * gap.margin
    parts: dict[str, float | None] = {"difference": mean, "low": low, "high": high}
    return Figures(f"{mean:+.1f} [{low:+.1f}, {high:+.1f}]", parts, abs(gap.mean) > gap.margin)


def _seeds(row: Row) -> str:
    failed = sum(failure is not None for failure in row.lacking.values())
    counts = {"failed": failed, "not run": len(row.lacking) - failed}
    return ", ".join([str(len(row.results)), *(f"{count} {what}" for what, count in counts.items() if count)])


def _pretrained(row: Row) -> str:
    return "–" if not row.results else "yes" if row.first["model"]["pretrained"] else "no"


def _table(
    name: str, title: str, columns: Iterable[str], cells: Iterable[tuple[Row, list]], *notes: str
) -> Table:
    rows: list[list[Cell]] = [[row.name, _pretrained(row), *rest] for row, rest in cells]
    return Table(name, title, ["Model", "Pretrained", *columns], rows, list(notes))


def _cost(row: Row) -> list[Cell]:
    if not row.results:
        return [_NONE] * 5
    model = row.first["model"]
    sizes = [_number(model["params"] / 1e6, 2), _number(model["gflops"]), _number(model["file_bytes"] / 1e6)]
    return [_number(row.first["scores"]["img_size"], 0), *sizes, _number(row.latency_ms)]


def _differences(rows: Sequence[Row], baseline: Row) -> Table:
    def cells(row: Row) -> list[Cell]:
        gaps = {key: difference(row.scores(key), baseline.scores(key)) for key in _HEADLINE}
        main = gaps["mAP50_95"]
        verdict: list[Cell] = (
            [_number(main.seeds, 0), main.verdict] if main else [_number(0, 0), "nothing to compare"]
        )
        return [verdict[0], *map(_interval, gaps.values()), verdict[1]]

    return _table(
        "differences", f"Differences from {baseline.name}", ["Seeds", *_HEADLINE.values(), "mAP50-95 is"],
        [(row, cells(row)) for row in rows if row is not baseline],
        f"In points, with a {LEVEL:.0%} confidence interval (Student's t, paired by seed). "
        "Bold ones exclude zero.",
        "An interval covers the mean difference over all seeds, on these images and at these settings. "
        "It does not cover other images. Each stands alone: where nothing differs, one in twenty still "
        "excludes zero.",
        '"Within noise" does not mean equal. More seeds narrow an interval, and one seed gives none.',
    )  # fmt: skip


def _by_class(rows: Sequence[Row]) -> Table:
    """Classes go down the page, since there may be many."""
    done = [row for row in rows if row.results]
    classes = {name: scores for row in done for name, scores in row.first["scores"]["per_class"].items()}

    def cell(row: Row, name: str) -> Figures:
        entries = (result["scores"]["per_class"].get(name, {}) for result in row.results.values())
        return _spread(entry["mAP50"] for entry in entries if "mAP50" in entry)

    lines: list[list[Cell]] = [
        [
            name + " (distractor)" * scores["distractor"],
            _number(scores["objects"], 0),
            *(cell(row, name) for row in done),
        ]
        for name, scores in classes.items()
    ]
    names = [row.name + " (pretrained)" * (_pretrained(row) == "yes") for row in done]
    return Table(
        "classes", "AP50 by class", ["Class", "Objects", *names], lines, ["Distractors are in no mean."]
    )


def _each_run(rows: Sequence[Row]) -> Table:
    keys, cells = _HEADLINE | _OTHER_APS, []
    for row in rows:
        for seed in sorted([*row.results, *row.lacking]):
            if result := row.results.get(seed):
                scores = [
                    _number(100 * result["scores"][key] if key in result["scores"] else None) for key in keys
                ]
                cells.append(
                    (row, [_number(seed, 0), "finished", _number(result["model"]["best_epoch"], 0), *scores])
                )
            else:
                state = "not run" if row.lacking[seed] is None else "failed"
                cells.append((row, [_number(seed, 0), state, *[_NONE] * (len(keys) + 1)]))
    return _table("runs", "Each run", ["Seed", "State", "Best epoch", *keys.values()], cells)


def our_tables(rows: Sequence[Row], manifest: dict[str, Any]) -> list[Table]:
    baseline = next(row for row in rows if row.name == manifest["against"])
    hardware = manifest.get("hardware") or "no device yet"
    sources = sorted({row.first["model"]["pretrained"] for row in rows if _pretrained(row) == "yes"})
    scores = _table(
        "scores", "Scores", ["Seeds", *_HEADLINE.values()],
        [(row, [_seeds(row), *(_spread(row.scores(key).values()) for key in _HEADLINE)]) for row in rows],
        "In percent: the mean over the seeds ± their standard deviation. AP is COCO's. Precision, recall "
        "and F1 are at IoU 0.5, at each run's best confidence threshold on these images.",
        *[f"Pretrained rows start from {', '.join(sources)}."] * bool(sources),
    )  # fmt: skip
    cost = _table(
        "cost", "Size and speed", ["Input (px)", "Parameters (M)", "GFLOPs", "File (MB)", "Latency (ms)"],
        [(row, _cost(row)) for row in rows],
        "FLOPs are twice the multiply-adds on one square image. Files hold float32 weights.",
        f"Latency is the median for one image, from pixels to boxes, on {hardware}.",
    )  # fmt: skip
    sizes = _table(
        "sizes", "AP by object size, and by the papers' convention", _OTHER_APS.values(),
        [(row, [_spread(row.scores(key).values()) for key in _OTHER_APS]) for row in rows],
        "Sizes are COCO's mAP50-95 for boxes under 32², up to 96² and over 96² pixels of the original image. "
        "The last two columns are these runs, scored as the papers score.",
    )  # fmt: skip
    return [
        scores,
        *[_differences(rows, baseline)] * (len(rows) > 1),
        cost,
        sizes,
        _by_class(rows),
        _each_run(rows),
    ]


def papers_table(paper: dict[str, Any]) -> Table:
    rows: list[list[Cell]] = [[name, *map(_number, values)] for name, values in paper["rows"].items()]
    note = f"From {paper['source']}: single runs, by the papers' AP. They do not compare with yours."
    return Table(
        "paper", "The paper's own figures (not measured here)", ["Model", *paper["columns"]], rows, [note]
    )
