"""A study's report: one HTML page, and its tables and charts as files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmfish.drawing import COLOURS
from mmfish.figures import charts, tiles
from mmfish.figures.canvas import as_svg
from mmfish.files import atomic_file, new_numbered_folder, write_json, write_text
from mmfish.labels.images import encode_jpeg
from mmfish.pages import data_uri, render
from mmfish.progress import progress
from mmfish.study import writers
from mmfish.study.results import Row, read_rows
from mmfish.study.store import MANIFEST
from mmfish.study.tables import Table, our_tables, papers_table

PAGE = "report.html"


def _listed(values: Any) -> str:
    return " or ".join(map(str, dict.fromkeys(values)))


def _setting(rows: Sequence[Row]) -> list[str]:
    if not rows:
        return []

    def each(section: str, key: str) -> str:
        return _listed(row.first[section][key] for row in rows)

    data = _listed(Path(row.first["scores"]["data"]).name for row in rows)
    return [
        f"Scored on the {each('scores', 'images')} images of the split '{each('scores', 'split')}' of "
        f"{data}, with each run's best of {each('model', 'epochs')} epochs at "
        f"{each('scores', 'img_size')} px and batch {each('model', 'batch_size')}."
    ]


def _cautions(rows: Sequence[Row]) -> list[str]:
    scores = [row.first["scores"] for row in rows if row.results]
    leaked = max((entry["leaked_images"] for entry in scores), default=0)
    failed = sum(failure is not None for row in rows for failure in row.lacking.values())
    unmade = sum(len(row.lacking) for row in rows) - failed
    cautions = {
        "The images are GENERATED. These scores say nothing about real ones.": any(
            entry["generated_data"] for entry in scores
        ),
        "The split that is scored also chose the best epochs, so the scores flatter.": any(
            entry["split"] != "test" for entry in scores
        ),
        f"{leaked} scored images are near-duplicates of training images or frames of their videos, "
        "so the scores flatter.": leaked,
        f"{failed} of the runs failed. The means leave them out, and so may flatter.": failed,
        f"{unmade} of the runs have not finished yet.": unmade,
        "One seed shows no noise, so no difference can be claimed from it.": any(
            len(row.results) == 1 for row in rows
        ),
    }
    return [text for text, applies in cautions.items() if applies]


def _data_uri(pixels: np.ndarray) -> str:
    return data_uri(encode_jpeg(pixels))


def _gallery(rows: Sequence[Row]) -> dict[str, Any]:
    """The same images under each row's first seed. A class has one colour in all."""
    classes = list(dict.fromkeys(name for row in rows for name in row.first["analysis"]["classes"]))
    used: set[int] = set()

    def strip(row: Row, key: str) -> list[str]:
        analysis = row.first["analysis"]
        colour_of = [classes.index(name) for name in analysis["classes"]]
        used.update(colour_of[int(box[4])] for image in analysis["shown"] for box in image[key])
        return [
            _data_uri(tiles.boxed_image(image["path"], image[key], colour_of)) for image in analysis["shown"]
        ]

    strips = [("Labels", strip(rows[0], "truths")), *((row.name, strip(row, "found")) for row in rows)]
    key = [(classes[at], "#{2:02x}{1:02x}{0:02x}".format(*COLOURS[at % len(COLOURS)])) for at in sorted(used)]
    return {"strips": strips, "key": key}


def _details(row: Row) -> dict[str, Any]:
    analysis = row.first["analysis"]
    return {
        "name": row.name,
        "seed": next(iter(row.results)),
        "charts": [
            as_svg(partial(draw, analysis)) for draw in (charts.curves_by_class, charts.confusion_matrix)
        ],
        "mistakes": {
            title: [
                (_data_uri(pixels), caption) for pixels, caption in tiles.mistake_tiles(analysis, kind)[:4]
            ]
            for kind, title in tiles.MISTAKES.items()
        },
    }


def _write_tables(
    folder: Path, title: str, ours: list[Table], paper: list[Table], remarks: list[str]
) -> None:
    floats = [writers.as_latex(table, remarks) for table in ours] + [
        writers.as_latex(table) for table in paper
    ]
    for table, latex in zip([*ours, *paper], floats, strict=True):
        write_text(folder / f"{table.name}.tex", latex)
        with atomic_file(folder / f"{table.name}.csv") as file:
            file.write(writers.as_csv(table))
    write_text(folder / "tables.tex", writers.latex_document(floats))
    write_text(folder / "tables.md", writers.as_markdown([*ours, *paper], title, remarks))


def write_report(manifest: dict[str, Any], out: Path) -> tuple[Path, str]:
    """Into a new numbered folder in ``out``. Returns the page, and its gist as text."""
    rows = read_rows(manifest, out)
    done = [row for row in rows if row.results]
    setting, cautions = _setting(done), _cautions(rows)
    ours, paper = our_tables(rows, manifest), [papers_table(manifest["paper"])] if manifest["paper"] else []
    analyses = {row.name: [result["analysis"] for result in row.results.values()] for row in done}
    drawers = {"training": charts.training_curves, "pr_and_f1": charts.curves_by_row} if done else {}
    curves = {name: as_svg(partial(draw, analyses)) for name, draw in drawers.items()}
    page = render(
        Path(__file__).with_name(PAGE), title=manifest["title"],
        setting=setting, cautions=cautions, rows=rows, tables=ours, paper=paper,
        curves=curves, gallery=done and _gallery(done), is_numeric=writers.is_numeric,
        details=[_details(row) for row in progress(done, "drawing", unit="row")],
    )  # fmt: skip

    folder = new_numbered_folder(out, f"{Path(manifest['name']).name}_report")
    write_json(folder / MANIFEST, manifest)
    _write_tables(folder, manifest["title"], ours, paper, [*setting, *cautions])
    for name, svg in curves.items():
        write_text(folder / f"{name}.svg", svg)
    write_text(folder / PAGE, page)
    gist = [writers.as_text(table) for table in ours if table.name in ("scores", "differences")]
    return folder / PAGE, "\n\n".join([*gist, "\n".join([*setting, *cautions])])
