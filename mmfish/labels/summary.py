"""What ``mmfish data check`` says about a set."""

from collections import Counter
from pathlib import Path
from typing import Any

from mmfish.drawing import SHEET_IMAGES, Mark, evenly_spaced, write_contact_sheet
from mmfish.labels.types import LabelledImage, LabelledSet, Role

_SIZE_BANDS = {
    "below_p2": "under 4 px, P2's stride: they may hold no point of any level",
    "below_p3": "4 to 8 px, under P3's stride: these need the P2 level",
    "larger": "8 px or more",
}


def _split_counts(labelled: LabelledSet, images: list[LabelledImage]) -> dict[str, Any]:
    boxes = [box for image in images for box in image.boxes]
    names = Counter(box.name for box in boxes if box.role <= Role.DIFFICULT)
    return {
        "images": len(images),
        "boxes": names.total(),
        "per_class": {name: names[name] for name in labelled.classes},
        "difficult": sum(box.role == Role.DIFFICULT for box in boxes),
        "ignore_regions": len(boxes) - names.total(),
        "images_without_boxes": sum(not image.boxes for image in images),
        "model_labelled_images": sum(image.model_labelled for image in images),
    }


def summarise(labelled: LabelledSet, img_size: int = 640) -> dict[str, Any]:
    short_sides = (
        min(box.x2 - box.x1, box.y2 - box.y1) * img_size / max(image.width, image.height)
        for images in labelled.splits.values()
        for image in images
        for box in image.boxes
        if box.role <= Role.DIFFICULT
    )
    bands = Counter((side >= 4) + (side >= 8) for side in short_sides)
    return {
        "format": labelled.format,
        "generated": labelled.generated,
        "classes": labelled.classes,
        "distractors": labelled.distractors,
        "splits": {name: _split_counts(labelled, images) for name, images in labelled.splits.items()},
        "box_sizes": {"img_size": img_size, **{name: bands[index] for index, name in enumerate(_SIZE_BANDS)}},
        "problems": [{**problem._asdict(), "file": str(problem.file)} for problem in labelled.problems],
    }


def format_counts(summary: dict[str, Any]) -> str:
    splits = summary["splits"]
    rows = [(key.replace("_", " "), [split[key] for split in splits.values()]) for key in ("images", "boxes")]
    for name in summary["classes"]:
        label = f"  {name}{' (distractor)' * (name in summary['distractors'])}"
        rows.append((label, [split["per_class"][name] for split in splits.values()]))
    for key in ("difficult", "ignore_regions", "images_without_boxes", "model_labelled_images"):
        if any(counts := [split[key] for split in splits.values()]):
            rows.append((key.replace("l_l", "l-l").replace("_", " "), counts))
    lines = ["".join(f"{name:>9}" for name in splits)]
    return "\n".join(
        lines + ["".join(f"{count:9,}" for count in counts) + f"  {label}" for label, counts in rows]
    )


def format_summary(summary: dict[str, Any]) -> str:
    sizes, problems = summary["box_sizes"], summary["problems"]
    lines = [
        f"Format: {summary['format']}{', generated images' * summary['generated']}",
        format_counts(summary),
    ]
    lines += ["", f"Boxes by their short side at {sizes['img_size']} px:"]
    lines += [f"{sizes[name]:9,}  {meaning}" for name, meaning in _SIZE_BANDS.items()]
    stoppers = sum(problem["blocking"] for problem in problems)
    lines += [
        "",
        f"Problems: {len(problems)}, of which {stoppers} stop training" if problems else "No problems.",
    ]
    for problem in sorted(problems, key=lambda problem: not problem["blocking"]):
        lines.append(
            f"{'error' if problem['blocking'] else 'note':>7}  {problem['file']}: {problem['message']}"
        )
    return "\n".join(lines)


def draw_split(labelled: LabelledSet, split: str, path: Path) -> None:
    labels = {name: label for label, name in enumerate(labelled.classes)}
    unreadable = {problem.file for problem in labelled.problems if problem.kind == "unreadable-image"}

    def marks(image: LabelledImage) -> list[Mark]:
        return [
            Mark(
                box[1:5],
                labels.get(box.name, -1),
                box.name + f" ({box.role.name.lower()})" * (0 < box.role < Role.IGNORE),
            )
            for box in image.boxes
        ]

    if shown := evenly_spaced(
        [image for image in labelled.splits[split] if image.path not in unreadable], SHEET_IMAGES
    ):
        kind = "GENERATED images" if labelled.generated else "Images"
        title = f"{kind} of the split '{split}' with their labels"
        write_contact_sheet(path, title, [(image.path, marks(image)) for image in shown])
