"""Parses raw columns into numbers or categories, whatever their decimal mark, date format or letter case."""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tabgate.data.date_parsing import parse_dates
from tabgate.data.number_parsing import (
    PATTERNS,
    UNITS,
    Column,
    ValuesByMark,
    is_number,
    parse_with_each_mark,
    strip_number_formatting,
)
from tabgate.data.raw_table import check_limit, declare_hint, first_cell
from tabgate.errors import DataError

MISSING = ("", "?")
# Codes such as 007 stay text. As floats they would lose their leading zeros or their last digits.
CODE_PATTERN = r"0[0-9]+|[0-9]{16,}"
FEW_VALUES, FEW_WORDS, SAMPLE_SIZE = 20, 3, 5000


def as_text(column: Column) -> Column:
    """Return the cells as stripped strings, with NaN for an empty cell or `?`."""
    text = column.astype("str").str.replace("\u00a0", " ").str.strip()
    if pd.api.types.is_float_dtype(column):
        text = text.str.removesuffix(".0")
    check_limit("characters in a cell", int(text.str.len().fillna(0).max()))
    return text.mask(text.isin(MISSING))


@dataclass
class ColumnParser:
    """Parses the columns of one table.

    Attributes:
        mark: The declared decimal mark.
        notes: Collects messages for the user.
        decimal_mark: After `read`, the mark that is declared or that the numbers show.
    """

    separator: str = ","
    mark: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    decimal_mark: str = "."

    def read(
        self, frame: pd.DataFrame, numeric: Collection[str], categorical: Collection[str], lenient: Collection[str] = ()
    ) -> pd.DataFrame:
        """Parse each column. One that is in neither `numeric` nor `categorical` is numeric if its cells look it.

        One in `lenient` stays text where it would otherwise be refused.
        """
        found: dict[str, Column | ValuesByMark] = {}
        for name in frame.columns:
            column = frame[name]
            if name in categorical:
                found[name] = as_text(column)
            elif column.dtype == np.float64 and not np.isinf(column).any():
                found[name] = column + 0.0
            else:
                # Through text, so that a float32 0.1 stays 0.1.
                text = found[name] = as_text(column)
                with suppress(DataError) if name in lenient else nullcontext():
                    found[name] = self._column(name, text, name in numeric)
        # A column that can be parsed with only one decimal mark reveals the mark of the whole file.
        shown = {next(iter(each)) for each in found.values() if isinstance(each, dict) and len(each) == 1}
        self.decimal_mark = self.mark or ("," if shown == {","} and self.separator != "," else ".")
        for name, each in found.items():
            if isinstance(each, dict):
                try:
                    found[name] = self._pick_decimal_mark(frame[name], each, shown)
                except DataError:
                    if name not in lenient:
                        raise
                    found[name] = as_text(frame[name])
        return pd.DataFrame(found, frame.index, copy=False)

    def _column(self, name: str, text: Column, numeric: bool) -> Column | ValuesByMark:
        # Sample a long column first, to skip the slow number parsing for plain text.
        if not numeric and len(text) > SAMPLE_SIZE and text.count():
            known = strip_number_formatting(text.dropna()[:: len(text) // SAMPLE_SIZE])
            if is_number(known).sum() < 0.1 * known.count():
                dates = parse_dates(name, text, self.notes)
                return self._categories(name, text) if dates is None else dates
        cells = strip_number_formatting(text)
        if not numeric and (cells.isna().all() or text.str.fullmatch(CODE_PATTERN).any()):
            return text if text.notna().any() else text.astype("float64")
        if not numeric and cells is not text and text.nunique() <= FEW_VALUES and (text.str.lower() == "none").any():
            cells = text
        fitting = {mark: values for mark, values in parse_with_each_mark(cells).items() if self.mark in (None, mark)}
        if fitting and not any(np.isinf(values).any() for values in fitting.values()):
            if cells is not text and text.str.contains(UNITS).any():
                self.notes[f"note unit {name}"] = f"{name} is read as numbers, without its currency or percent sign"
            return fitting

        dates = None if numeric else parse_dates(name, text, self.notes)
        if dates is not None:
            return dates
        numbers = is_number(cells.dropna())
        words = text[numbers.index[~numbers]]
        if not numeric and numbers.mean() <= 0.5 and text[numbers.index[numbers]].nunique() <= FEW_VALUES:
            return self._categories(name, text)
        if words.empty:
            example = _unparsable_cell(cells, self.mark)
            fault = f"{name} mixes decimal marks or has a number that is too large, as in {example}"
        else:
            fault = f"{name} should hold numbers such as 1234.5, but {first_cell(words)}"
        # One stray word would otherwise turn measurements into categories.
        if numeric or words.empty or (words.nunique() <= FEW_WORDS and text.nunique() > FEW_VALUES):
            advice = f"; fix the file, or {declare_hint('missing=WORD')} or categorical=COLUMN"
            raise DataError(fault if numeric else fault + advice)
        self.notes[f"mixed {name}"] = f"{name} is read as categories, since beside its numbers {first_cell(words)}"
        return text

    def _pick_decimal_mark(self, column: Column, fitting: ValuesByMark, shown: set[str]) -> Column:
        first, *others = fitting.values()
        if not others or first.equals(others[0]):
            return first
        # Between commas, a quoted 1,2 may as well be a list, so it decides nothing for other columns.
        if len(shown) == 1 and min(shown) != self.separator:
            return fitting[min(shown)]
        differs = first.notna() & (first != others[0])
        example = first_cell(as_text(column)[differs])
        commas = bool(as_text(column)[differs].str.contains(",").any())
        usual = self.separator == "," or (self.separator != ";" and not commas and differs.sum() == first.count())
        if "," in shown or not usual:
            ambiguity = f"in {column.name}, {example}, which may have a decimal mark or grouped thousands"
            raise DataError(f"{ambiguity}; {declare_hint('decimal=.')} or decimal=,")
        if commas or self.separator != ",":
            self.notes[f"mark {column.name}"] = (
                f"in {column.name}, {example}, which is read as {first[differs].iloc[0]:g}"
            )
        return first

    def _categories(self, name: str, text: Column) -> Column:
        spellings = text.value_counts().sort_index().sort_values(ascending=False, kind="stable").index.to_series()
        if spellings.str.lower().isin(["true", "false"]).all():
            return text.str.lower()
        same = spellings.str.normalize("NFC")
        # Only words are merged across letter case. In short codes, such as the genotypes Aa and AA, case matters.
        words = same.str.fullmatch(r"(?i)no|[^0-9]{3,}")
        commonest = same.groupby(same.mask(words, same.str.lower()).to_numpy()).transform("first")
        merged = commonest[commonest != same]
        if len(merged):
            self.notes[f"note case {name}"] = f"in {name}, {merged.index[0]!r} is read as {merged.iloc[0]!r}"
        return text if commonest.equals(spellings) else text.map(commonest).astype("str")


def _unparsable_cell(cells: Column, mark: str | None) -> str:
    present = cells.dropna()
    marks = (mark,) if mark else ".,"
    return " and ".join(
        repr(cell) for each in marks for cell in present[~present.str.fullmatch(PATTERNS[each])][:1]
    ) or repr(max(present, key=len)[:40])
