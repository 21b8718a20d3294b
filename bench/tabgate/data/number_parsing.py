"""Parses numbers as people write them: with either decimal mark, grouped thousands, a currency or a percent sign."""

import re
from typing import Any

import pandas as pd

Column = pd.Series
ValuesByMark = dict[str, "pd.Series[Any]"]

# How R, pandas, SQL, SAS and spreadsheets write a missing value, in lower case.
MISSING = (
    *("na", "n/a", "<na>", "nan", "nat", "none", "null", "(null)", "\\n", ".", "-", "--", "\u2013", "\u2014"),
    *("#n/a", "#na", "#null!", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "(blank)"),
)
EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
PLAIN = rf"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+){EXPONENT}"
NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
UNITS = "[$\u20ac\u00a3\u00a5\u20b9\u20bd%]"


def _pattern(mark: str) -> str:
    gap = "[, ']" if mark == "." else "[. ']"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
    return rf"-?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){EXPONENT}"


PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def strip_number_formatting(text: Column) -> Column:
    """Remove currency and percent signs, normalise minus signs, and turn words such as `N/A` into NaN."""
    if text.dropna().str.fullmatch(PLAIN).all():
        return text
    text = text.mask(text.str.lower().isin(MISSING))
    # A column with two different currencies is not one quantity, so its signs stay.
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


def is_number(cells: Column) -> Column:
    return cells.str.fullmatch(PATTERNS["."]) | cells.str.fullmatch(PATTERNS[","])


def parse_with_each_mark(cells: Column) -> ValuesByMark:
    """Parse the column with each decimal mark that fits all of its cells."""
    found = {}
    present = cells.dropna()
    for mark, gaps in ((".", "[, ']"), (",", "[. ']")):
        if present.str.fullmatch(PATTERNS[mark]).all():
            plain = (
                cells.str.replace(gaps, "", regex=True).str.replace(",", ".")
                if _has_separators(present, gaps)
                else cells
            )
            found[mark] = plain.astype("float64[pyarrow]").astype("float64") + 0.0  # -0.0 becomes 0.0
    return found


def _has_separators(cells: Column, gaps: str) -> bool:
    return bool(cells.str.contains(f"{gaps}|,").any())
