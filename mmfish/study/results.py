"""A study's runs, read back by row."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmfish.study.store import RUNS, RunFolder


@dataclass
class Row:
    name: str
    results: dict[int, dict[str, Any]] = field(default_factory=dict)  # by seed
    lacking: dict[int, str | None] = field(default_factory=dict)  # the failure, or None if it has not run
    latency_ms: float | None = None

    @property
    def first(self) -> dict[str, Any]:
        return next(iter(self.results.values()))

    def scores(self, key: str) -> dict[int, float]:
        return {
            seed: result["scores"][key] for seed, result in self.results.items() if key in result["scores"]
        }


def read_rows(manifest: dict[str, Any], out: Path) -> list[Row]:
    rows = []
    for listed in manifest["rows"]:
        rows.append(row := Row(listed["name"]))
        for seed, name in listed["runs"].items():
            folder = RunFolder(out / RUNS / name)
            if folder.is_finished:
                row.results[int(seed)] = folder.result()
                row.latency_ms = row.latency_ms or folder.latencies().get(manifest.get("hardware", ""))
            else:
                row.lacking[int(seed)] = folder.failure()
    return rows
