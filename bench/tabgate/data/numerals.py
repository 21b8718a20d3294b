"""Numbers as people write them: with either decimal mark, grouped thousands, a currency or a percent sign."""

from typing import Any

import pandas as pd

Column = pd.Series
Readings = dict[str, "pd.Series[Any]"]

MISSING = ("na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none", "-", "--", "\u2013", "\u2014", ".", "\\n")
EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
PLAIN = rf"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+){EXPONENT}"
UNITS = "[$\u20ac\u00a3\u00a5\u20b9\u20bd%]"


def _pattern(mark: str) -> str:
    gap = "[, ']" if mark == "." else "[. ']"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
    return rf"-?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){EXPONENT}"


PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def numerals(text: Column) -> Column:
    """Each cell without what only dresses a number, and missing where a word says so."""
    if text.dropna().str.fullmatch(PLAIN).all():
        return text
    text = text.mask(text.str.lower().isin(MISSING))
    # Two different units in one column are no single quantity.
    if len(set(text.str.replace(f"[^{UNITS[1:]}", "", regex=True).dropna().unique()) - {""}) == 1:
        # In a spreadsheet's accounting format, a dash after the currency is zero.
        text = text.str.replace(f"^({UNITS}) *-$", r"\g<1>0", regex=True)
        text = text.str.replace(f"^([-+(]?) ?{UNITS} *|[ \u00a0\u202f]?{UNITS}$", r"\1", regex=True)
    for old, new in (
        ("[\u00a0\u202f\u2009]", " "),
        ("\u2019", "'"),
        ("^[\u2212\u2013]", "-"),
        (r"^\+", ""),
        (r"^\((.*)\)$", r"-\1"),
        (r"^([0-9.,]+)-$", r"-\1"),
    ):
        text = text.str.replace(old, new, regex=True)
    return text


def is_numeral(cells: Column) -> Column:
    return cells.str.fullmatch(PATTERNS["."]) | cells.str.fullmatch(PATTERNS[","])


def readings(cells: Column) -> Readings:
    """The column's values under each decimal mark that fits all its cells."""
    found = {}
    present = cells.dropna()
    for mark, gaps in ((".", "[, ']"), (",", "[. ']")):
        if present.str.fullmatch(PATTERNS[mark]).all():
            plain = cells.str.replace(gaps, "", regex=True).str.replace(",", ".") if _dressed(present, gaps) else cells
            found[mark] = plain.astype("float64[pyarrow]").astype("float64") + 0.0  # -0.0 becomes 0.0
    return found


def _dressed(cells: Column, gaps: str) -> bool:
    return bool(cells.str.contains(f"{gaps}|,").any())
