"""Scores as text."""

from typing import Any

from mmfish.evaluation.scores import AP_NAMES

_COLUMNS = dict(
    zip(
        (*AP_NAMES, "precision", "recall", "f1"),
        ("COCO AP50", "COCO AP50-95", "paper AP50", "paper AP50-95", "precision", "recall", "    F1"),
        strict=True,
    )
)


def format_scores(report: dict[str, Any]) -> str:
    classes = report["per_class"]
    rows = [
        (
            "all",
            {**report, "objects": sum(row["objects"] for row in classes.values() if not row["distractor"])},
        )
    ]
    rows += [(f"{name} *" if row["distractor"] else name, row) for name, row in classes.items()]
    # The name comes last, where wide scripts cannot push the columns out of line.
    lines = ["  ".join([*_COLUMNS.values(), "objects", "class"])]
    for name, row in rows:
        cells = [
            (f"{row[key]:.3f}" if key in row else "-").rjust(len(title)) for key, title in _COLUMNS.items()
        ]
        lines.append("  ".join([*cells, f"{row['objects']:7}", name]))
    lines.append(
        f"Precision, recall and F1 are at confidence threshold {report['threshold']:.3f} and IoU 0.5, "
        f"on {report['images']} images."
    )
    if any(row["distractor"] for row in classes.values()):
        lines.append("* A distractor, which is not part of 'all'.")
    if report.get("leaked_images"):
        lines.append(
            f"Leak: {report['leaked_images']} of these images are near-duplicates of training images or "
            "frames of their videos, so the scores flatter. mmfish data split keeps such images together."
        )
    if report.get("generated_data"):
        lines.append("These scores are on generated images. They say nothing about real ones.")
    return "\n".join(lines)
