r"""Serializers: each writes labelled rows as text, keeping every value.

One labelled row in each:

- `feat_val`: `Features are: age = 39, job = nurse. Answer is 0.`
- `feat_val_masked`: `Features are: x_1 = 39, x_2 = nurse. Answer is: y = 0.`
- `feat_name`: `Features are: the age is 39, the job is nurse. Answer is 0.`
- `json`: `{"0": {"age": 39, "job": "nurse", "label": "0"}}`
- `datamatrix`: `[['age', 'job', 'label'], [39, 'nurse', '0']]`
- `dict`: `{'age': [39], 'job': ['nurse'], 'label': ['0']}`
- `markdown`, `markdown_masked`: `|39|nurse|0|` under a header, which is `feature_1`, `feature_2`, ... when masked
- `table`: `| 39 | nurse | 0 |`, with no header
- `csv`: `39, nurse, 0` under a header
- `html`: `<tr><td>39</td><td>nurse</td><td>0</td></tr>` in a `<table>`
- `latex`: `39 & nurse & 0 \\` under a header
- `natural_language`: The column `natural_language_data`, then `Answer is 0.` A clause in it that states the row's
  answer is left out. A table without that column is skipped.
- `list`: TabFSBench's template: a line that explains each feature, then `- age : 39` items and the question.

Only `list` shows the descriptions of the columns. If your own table has some and the prompt leaves them out, the
summary warns of it.

LLMTabBench's names ending in `_new`, such as `html_new`, are aliases.

Every value is kept. A float has all the digits that it needs to read back the same. A missing value is `missing`, or
`null` or `None` in JSON and Python. Text that could pass for something else, such as the word `missing`, a line break
or the format's own separator, is quoted or escaped.
"""

import html
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from tabgate.core.registry import Registry
from tabgate.data.natural_language_column import NARRATIVE_COLUMN
from tabgate.errors import CannotRun

Cell = str | int | float | None
Row = Sequence[Cell]
Render = Callable[[Sequence[str], Sequence[Row]], str]
F = TypeVar("F", bound=Render)

MISSING = "missing"
LABEL_SLOT = "LABELSLOT"
LATEX_ESCAPES = str.maketrans(
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {character: "\\" + character for character in "&%$#_{}"}
)


@dataclass(frozen=True)
class Serializer:
    render: Render
    glossary: bool = False
    positional: bool = False
    tabular: bool = False
    lead_in: str = ""

    def render_up_to_label(self, columns: Sequence[str], cells: Row) -> str:
        """One row, cut just before its label. The label's column is the last of `columns`."""
        text, slot, _ = self.render(columns, [[*cells, LABEL_SLOT]]).rpartition(LABEL_SLOT)
        if not slot:
            raise CannotRun("the serializer does not write the label as it is given")
        return text

    def render_without_label(self, columns: Sequence[str], cells: Row) -> str:
        """One row, with no trace of the last of `columns`."""
        if not self.tabular:
            return self.render_up_to_label(columns, cells).rstrip().removesuffix(self.lead_in).rstrip()
        names = [f"feature_{number}" for number in range(1, len(columns))] if self.positional else columns[:-1]
        return self.render(names, [cells])


SERIALIZERS = Registry[Serializer]("serializer")


def register_serializer(
    name: str,
    *,
    aliases: Iterable[str] = (),
    glossary: bool = False,
    positional: bool = False,
    tabular: bool = False,
    lead_in: str = "",
) -> Callable[[F], F]:
    """Add a serializer, called as `render(columns, rows)`.

    The last column is the label, as text, and is the last thing to write: a query is one row, cut just before it.
    A cell is text, a number, or None where it is missing.

    Args:
        name: What a grid or `--bench-serializer` takes.
        aliases: Other names for it.
        glossary: The prompt first explains each feature.
        positional: It tells features apart only by their place.
        tabular: It writes the label like any other column, so a template's `row` is written without that column.
        lead_in: Otherwise, the words that announce the label, as `Answer is`. A template's `row` stops before them.

    >>> @register_serializer("tsv", tabular=True)
    ... def tsv(columns, rows):
    ...     return "\\n".join("\\t".join(map(cell_text, line)) for line in [columns, *rows])
    """

    def register(render: F) -> F:
        SERIALIZERS.add(name, Serializer(render, glossary, positional, tabular, lead_in), aliases)
        return render

    return register


def cell_text(cell: Cell, reserved: str = "") -> str:
    """A cell on one line. Text that could pass for something else, or that matches `reserved`, is a JSON string.

    >>> cell_text(1.5), cell_text(None), cell_text("a, b", reserved=",")
    ('1.5', 'missing', '"a, b"')
    """
    if not isinstance(cell, str):
        return MISSING if cell is None else str(cell)
    return _quoted(cell, reserved)


@lru_cache(maxsize=4096)
def _quoted(cell: str, reserved: str) -> str:
    plain = cell.isprintable() and cell == cell.strip() and cell not in ("", MISSING) and not cell.startswith('"')
    if plain and not (reserved and re.search(reserved, cell)):
        return cell
    return json.dumps(cell, ensure_ascii=not cell.isprintable())


@lru_cache(maxsize=64)
def _openings(names: tuple[str, ...], opening: str, reserved: str) -> list[str]:
    """Return the text before each column's value. It is cached, since every test row needs the same."""
    return [opening.format(cell_text(name, reserved)) for name in names]


def _sentences(columns: Sequence[str], rows: Sequence[Row], opening: str, answer: str, reserved: str) -> str:
    openings = _openings(tuple(columns[:-1]), opening, reserved)
    lines = []
    for *cells, label in rows:
        pairs = [start + cell_text(cell, reserved) for start, cell in zip(openings, cells, strict=True)]
        lines.append(f"Features are: {', '.join(pairs)}. {answer} {label}.")
    return "\n".join(lines)


def _masked(columns: Sequence[str], stem: str) -> list[str]:
    names = [f"{stem}_{number}" for number in range(1, len(columns) + 1)]
    # A row with no label comes with these names already.
    return names if list(columns) == names else [*names[:-1], "label"]


def _piped(line: Row, padding: str) -> str:
    cells = (re.sub(r"[\\|]", r"\\\g<0>", cell_text(cell)) for cell in line)
    return "|" + "".join(f"{padding}{cell}{padding}|" for cell in cells)


@register_serializer("feat_val", lead_in="Answer is")
def _feat_val(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return _sentences(columns, rows, "{} = ", "Answer is", r"[,.=]( |$)")


@register_serializer("feat_val_masked", positional=True, lead_in="Answer is: y =")
def _feat_val_masked(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return _sentences(_masked(columns, "x"), rows, "{} = ", "Answer is: y =", r"[,.=]( |$)")


@register_serializer("feat_name", lead_in="Answer is")
def _feat_name(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return _sentences(columns, rows, "the {} is ", "Answer is", r"([,.]| is)( |$)")


@register_serializer("json", aliases=["json_new"], tabular=True)
def _json(columns: Sequence[str], rows: Sequence[Row]) -> str:
    records = {number: dict(zip(columns, row, strict=True)) for number, row in enumerate(rows)}
    return json.dumps(records, ensure_ascii=False)


@register_serializer("datamatrix", aliases=["datamatrix_new"], tabular=True)
def _datamatrix(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return repr([list(line) for line in (columns, *rows)])


@register_serializer("markdown", aliases=["markdown_new"], tabular=True)
def _markdown(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return "\n".join(_piped(line, "") for line in (columns, ["---"] * len(columns), *rows))


@register_serializer("markdown_masked", positional=True, tabular=True)
def _markdown_masked(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return _markdown(_masked(columns, "feature"), rows)


@register_serializer("html", aliases=["html_new"], tabular=True)
def _html(columns: Sequence[str], rows: Sequence[Row]) -> str:
    def line(cells: Row, tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell_text(cell), quote=False)}</{tag}>' for cell in cells)}</tr>"

    body = "\n".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(columns, 'th')}</thead><tbody>\n{body}\n</tbody></table>"


@register_serializer("latex", aliases=["latex_new"], tabular=True)
def _latex(columns: Sequence[str], rows: Sequence[Row]) -> str:
    lines = (" & ".join(cell_text(cell).translate(LATEX_ESCAPES) for cell in line) for line in (columns, *rows))
    return "\n".join(line + r" \\" for line in lines)


@register_serializer("csv", aliases=["csv_new"], tabular=True)
def _csv(columns: Sequence[str], rows: Sequence[Row]) -> str:
    # By hand, since the csv module cannot put a space after the comma.
    def field(text: str) -> str:
        return '"{}"'.format(text.replace('"', '""')) if re.search('[,"]', text) else text

    return "\n".join(", ".join(field(cell_text(cell)) for cell in line) for line in (columns, *rows))


@register_serializer("table", positional=True, tabular=True)
def _table(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return "\n".join(_piped(row, " ") for row in rows)


@register_serializer("dict", tabular=True)
def _dict(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return repr({name: [row[position] for row in rows] for position, name in enumerate(columns)})


@register_serializer("natural_language", lead_in="Answer is")
def _natural_language(columns: Sequence[str], rows: Sequence[Row]) -> str:
    if NARRATIVE_COLUMN not in columns:
        raise CannotRun(f"the natural_language serializer needs a column named {NARRATIVE_COLUMN}")
    position = columns.index(NARRATIVE_COLUMN)
    return "\n".join(f"{cell_text(row[position], 'Answer is')} Answer is {row[-1]}." for row in rows)


@register_serializer("list", glossary=True, lead_in="What is the label? Answer is")
def _list(columns: Sequence[str], rows: Sequence[Row]) -> str:
    names = [cell_text(name, " :") for name in columns[:-1]]
    return "\n\n".join(
        "".join(f"- {name} : {cell_text(cell)}\n" for name, cell in zip(names, cells, strict=True))
        + f"What is the label? Answer is {label}."
        for *cells, label in rows
    )
