"""Tables as CSV, Markdown, LaTeX and plain text. Users' names stay text in each."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from mmfish.spreadsheets import csv_bytes
from mmfish.study.tables import Cell, Figures, Table

_LATEX = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    **{letter: "{" + letter + "}" for letter in "[]*"},  # after a row's end, these would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "±": r"$\pm$",
    "²": r"\textsuperscript{2}",
    "–": "--",
}
_CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]")


def is_numeric(table: Table, column: int) -> bool:
    return any(isinstance(row[column], Figures) for row in table.rows)


def _lines(
    table: Table, escape: Callable[[str], str], bold: str, number: Callable[[str], str] = str
) -> list[list[str]]:
    def text(cell: Cell) -> str:
        if isinstance(cell, str):
            return escape(" ".join(cell.split()))
        return bold % number(cell.text) if cell.stands_out else number(cell.text)

    return [list(map(text, table.columns)), *(list(map(text, row)) for row in table.rows)]


def as_csv(table: Table) -> bytes:
    """Each number has a column of its own."""

    def value(cell: Cell, part: str) -> str | Decimal | None:
        if isinstance(cell, str):
            return cell
        return None if (number := cell.parts.get(part)) is None else Decimal(f"{number:.6g}")

    fields = [
        (index, part)
        for index in range(len(table.columns))
        for part in {name: None for row in table.rows for name in getattr(row[index], "parts", ())} or [""]
    ]
    header = [f"{table.columns[index]} {part}".strip() for index, part in fields]
    rows = ([value(row[index], part) for index, part in fields] for row in table.rows)
    return csv_bytes([header, *rows], for_excel=True)


def _markdown(text: str) -> str:
    return (
        re.sub(r"[\\`*_\[\]|~$#!]", r"\\\g<0>", text)
        .replace("&", "&amp;")
        .replace("<", "&lt;")
        .replace(">", "&gt;")
    )


def as_markdown(tables: Sequence[Table], title: str, remarks: Sequence[str]) -> str:
    parts = [f"# {_markdown(title)}", *map(_markdown, remarks)]
    for table in tables:
        head, *body = _lines(table, _markdown, "**%s**")
        rule = ["--:" if is_numeric(table, column) else "---" for column in range(len(head))]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in (head, rule, *body))
        parts += [f"## {_markdown(table.title)}", grid, *map(_markdown, table.notes)]
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in text)


def as_latex(table: Table, remarks: Sequence[str] = ()) -> str:
    """A float for ``\\input``. It needs booktabs and graphicx."""
    lines = _lines(
        table,
        _latex,
        r"\textbf{%s}",
        lambda text: _latex(text).replace("--", "–").replace("-", "$-$").replace("–", "--"),
    )
    head, *body = (" & ".join(line) + r" \\" for line in lines)
    alignment = "".join("r" if is_numeric(table, column) else "l" for column in range(len(table.columns)))
    return "\n".join([
        r"\begin{table}[ht]\centering",
        rf"\caption{{{_latex(' '.join([table.title + '.', *remarks, *table.notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule", head, r"\midrule", *body, r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}", "",
    ])  # fmt: skip


def latex_document(floats: Sequence[str]) -> str:
    fonts = (
        ["% Compile with xelatex or lualatex.", r"\usepackage[scheme=plain]{ctex}"]
        if _CJK.search("".join(floats))
        else [r"\usepackage[T1]{fontenc}"]
    )
    preamble = [
        r"\documentclass{article}",
        *fonts,
        r"\usepackage{booktabs,graphicx}",
        r"\usepackage[margin=2cm]{geometry}",
    ]
    return "\n".join([*preamble, r"\begin{document}", *floats, r"\end{document}", ""])


def as_text(table: Table) -> str:
    # The name comes last, where wide scripts cannot push the columns out of line.
    lines = [[*line[1:], line[0]] for line in _lines(table, str, "%s")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    rows = ("  ".join([*map(str.rjust, line, widths), line[-1]]) for line in lines)
    return "\n".join([table.title, *rows])
