"""Tables for LaTeX with booktabs. Any text compiles under pdfLaTeX with no further package."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from tabgate.core.formatting import join_sentences
from tabgate.prompts.serializers import LATEX_ESCAPES
from tabgate.reports.section import Bold, ColumnTitle, Section
from tabgate.reports.style import current_style

LONGEST_FLOAT = 40
ESCAPES = LATEX_ESCAPES | str.maketrans(
    {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
    }
    # After the end of a row, these would be read as its options.
    | {"[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "×": r"$\times$", "Δ": r"$\Delta$"}
)
NEEDS = r"% Needs \usepackage{booktabs}. With graphicx, a table that is too wide is scaled to fit."
FITTED = (r"\providecommand{\resizebox}[3]{#3}%", r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
# Those that the default fonts can put on a letter.
ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØłŁœŒ]")
DOCUMENT = r"""\documentclass{article}
\usepackage{booktabs,graphicx,longtable}
\usepackage[paperwidth=%dcm,paperheight=30cm,margin=1.5cm]{geometry}
\begin{document}
%s
\end{document}
"""


def escape_latex(text: str) -> str:
    """Escape text for LaTeX. A letter that pdfLaTeX cannot set is shown by its code point."""

    def letter(found: re.Match[str]) -> str:
        known = ord(found[0]) < 0x180 and ACCENTED.fullmatch(unicodedata.normalize("NFD", found[0]))
        return found[0] if known else f"{{[}}U+{ord(found[0]):04X}]"

    plain = unicodedata.normalize("NFC", " ".join(text.split())).translate(ESCAPES)
    return re.sub(r"-(?=-)", "-{}", re.sub(r"[^ -~]", letter, plain))


def latex_table(section: Section) -> str:
    """A `table` to input, or a `longtable` where that would not fit a page."""
    title, section = section.title, section.for_a_paper or section
    titles = section.titles
    numeric = (any(re.match(r"[-+\[]?\d", line[each]) for line in section.lines) for each in titles)
    columns = "".join("r" if each else "l" for each in numeric)
    style = current_style()
    text = join_sentences(style.captions.get(section.name, f"{title}."), section.about)
    label = style.labels.get(section.name, f"tab:{section.name}")
    caption = rf"\caption{{{escape_latex(text)}}}\label{{{label}}}"
    head = [r"\toprule", *_heading(titles), r"\midrule"]
    rows = [_row([_cell(line[each]) for each in titles]) for line in section.lines]
    if len(rows) > LONGEST_FLOAT:
        lines = [r"% Needs \usepackage{booktabs,longtable}", rf"\begin{{longtable}}{{{columns}}}", caption + r"\\"]
        lines += [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot", *rows, r"\end{longtable}"]
    else:
        tabular = [rf"\begin{{tabular}}{{{columns}}}", *head, *rows, r"\bottomrule", r"\end{tabular}%"]
        lines = [NEEDS, r"\begin{table}[htbp]", r"\centering", caption, *FITTED, *tabular, "}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def latex_document(sections: Sequence[Section]) -> str:
    """All the tables, on pages as wide as the widest."""
    letters = (
        sum(2 + max(len(title), *(len(line[title]) for line in section.lines)) for title in section.titles)
        for section in sections
    )
    width = min(max(21, 4 + max(letters, default=0) // 5), 500)
    return DOCUMENT % (width, "\n".join(rf"\input{{{section.name}}}\clearpage" for section in sections))


def _heading(titles: Sequence[str]) -> list[str]:
    own = _row([escape_latex(title.own if isinstance(title, ColumnTitle) else title) for title in titles])
    groups = []
    rules = []
    start = 1
    for group, members in itertools.groupby(title.group if isinstance(title, ColumnTitle) else "" for title in titles):
        count = len(list(members))
        groups.append(rf"\multicolumn{{{count}}}{{c}}{{{escape_latex(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
        start += count
    return [_row(groups), "".join(rules), own] if rules else [own]


def _cell(text: str) -> str:
    # A hyphen before a number is a minus.
    signed = re.sub(r"(?<![^ }])-(?=\d)", "$-$", escape_latex(text))
    return rf"\textbf{{{signed}}}" if isinstance(text, Bold) else signed


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
