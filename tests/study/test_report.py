"""Reports on stored runs whose scores are made up."""

import csv
import re
from pathlib import Path

import lxml.html
import numpy as np
import pytest
from helpers import mmfish_cli, refusal
from score_helpers import image

from mmfish.evaluation import score_detections
from mmfish.evaluation.analysis import analyse
from mmfish.figures.one_run import write_figures
from mmfish.files import write_json
from mmfish.labels.images import encode_jpeg

NAMES = ["<b>", "=1+1", "50%_a", "_$x^$", "死鱼"]
BOXES = [[20 * at, 0, 20 * at + 15, 15] for at in range(5)]
MAP = {"base": [0.30, 0.32, 0.34], "<i>|&better": [0.40, 0.43, 0.44], "lucky": [0.9]}


def result_of(picture, score):
    found = image(BOXES, [0.9] * 5, BOXES, [0, 1, 2, 3, 0], range(5))
    scores = score_detections([found], NAMES)
    history = [{"epoch": 1, "loss": 2.0}, {"epoch": 2, "loss": 1.0, "mAP50": score, "mAP50_95": score}]
    analysis = analyse([(str(picture), found)], NAMES, scores) | {"history": history}
    scores |= {
        "mAP50_95": score,
        "data": "/fish",
        "split": "test",
        "img_size": 64,
        "leaked_images": 0,
        "generated_data": False,
    }
    model = {
        "params": 3_000_000,
        "gflops": 8.0,
        "file_bytes": 12e6,
        "best_epoch": 2,
        "epochs": 2,
        "batch_size": 4,
    }
    pretrained = "hf://timm/resnet50.tv_in1k" if score == 0.9 else None
    return {"format": 1, "scores": scores, "analysis": analysis, "model": model | {"pretrained": pretrained}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("studies")
    (out / "pond.jpg").write_bytes(encode_jpeg(np.full((40, 100, 3), 90, np.uint8)))
    rows = []
    for index, (name, scores) in enumerate(MAP.items()):
        rows.append({"name": name, "runs": {str(seed): f"{index}-{seed}" for seed in range(3)}})
        for seed in range(3):
            (out / "runs" / f"{index}-{seed}").mkdir(parents=True)
        for seed, score in enumerate(scores):
            write_json(out / "runs" / f"{index}-{seed}" / "result.json", result_of(out / "pond.jpg", score))
    (out / "runs" / "2-1" / "failure.txt").write_text("<script>diverged")
    paper = {"source": "a paper", "columns": ["AP"], "rows": {"base": [77.7]}}
    (out / "old").mkdir()
    manifest = {"format": 1, "name": "mine", "title": "Mine", "against": "base", "paper": paper, "rows": rows}
    write_json(out / "old" / "study.json", manifest)
    assert mmfish_cli("study", out / "old" / "study.json") == 0
    return out / "mine_report1"


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_means_intervals_and_failures(report):
    base, _, lucky = read_csv(report / "scores.csv")
    assert (float(base["mAP50-95 mean"]), float(base["mAP50-95 sd"])) == pytest.approx((32, 2))
    assert (lucky["Seeds"], lucky["mAP50-95 sd"]) == ("1, 1 failed, 1 not run", "")
    assert (base["Pretrained"], lucky["Pretrained"]) == ("no", "yes")
    better, lucky = read_csv(report / "differences.csv")
    # Differences of 10, 11 and 10 points, and a t of 4.303.
    assert [float(better[f"mAP50-95 {part}"]) for part in ("low", "high")] == pytest.approx(
        [8.899, 11.768], abs=2e-3
    )
    assert (better["mAP50-95 is"], lucky["mAP50-95 is"], lucky["mAP50-95 low"]) == (
        "higher",
        "no claim from one seed",
        "",
    )


def test_the_page_is_self_contained_and_names_stay_text(report):
    page = lxml.html.fromstring((report / "report.html").read_bytes())
    assert page.xpath("//script | //link | //i | //td/b") == []
    assert all(
        address.startswith(("data:", "#"))
        for address in page.xpath("//@src | //@*[contains(name(), 'href')]")
    )
    assert {*NAMES, *MAP} <= set(page.xpath("//td/text()"))
    assert {*NAMES, *MAP} <= {text.strip() for text in page.xpath("//svg//text/text()")}
    assert "<script>diverged" in page.text_content()
    assert [cell.xpath("ancestor::section/h2/text()") for cell in page.xpath("//td[text()='77.7']")] == [
        ["The paper's own figures (not measured here)"]
    ]


def test_names_stay_text_in_the_tables(report):
    assert [row["Class"] for row in read_csv(report / "classes.csv")] == ["<b>", "'=1+1", *NAMES[2:]]
    latex = (report / "classes.tex").read_text("utf-8")
    names = [line.split(" & ")[0] for line in latex.split("\\midrule\n")[1].splitlines()[:5]]
    assert names == [r"\textless{}b\textgreater{}", "=1+1", r"50\%\_a", r"\_\$x\textasciicircum{}\$", "死鱼"]
    assert "{ctex}" in (report / "tables.tex").read_text("utf-8")
    markdown = (report / "tables.md").read_text("utf-8")
    assert "<" not in markdown
    table = markdown.split("## Scores\n\n")[1].split("\n\n")[0]
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()} == {9}


def test_a_figure_never_shows_empty_boxes_for_letters(monkeypatch):
    from matplotlib import font_manager

    bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    write_figures(Path("figures"), result_of("gone.jpg", 0.5)["analysis"])
    assert "死鱼" in Path("figures/confusion_matrix.svg").read_text("utf-8")
    assert Path("figures/training.png").read_bytes().startswith(b"\x89PNG")


def test_a_damaged_or_newer_study_is_refused(capsys):
    for content, cause in (
        ("{", "not valid JSON"),
        ("[]", "is not a study's"),
        ('{"format": 2}', "newer mmfish"),
    ):
        Path("study.json").write_text(content)
        assert cause in refusal(capsys, "study", "study.json")
