"""A table's cells as its owner has them, for a model that was trained elsewhere.

tabgate parses cells for prompts and baselines: `10%` becomes 10, and `gold` becomes `Gold`. A model that comes trained
gets none of that. It gets what pandas reads:

- A text file: `pandas.read_csv`, with the file's separator, decimal mark and encoding. A title and empty rows are
  skipped. A `test_file` is read by itself.
- Parquet or a workbook: `pandas.read_parquet` or `pandas.read_excel`.
- A DataFrame, a download or a source of your own: the frame as it came.
- An ARFF file, a recipe or a built-in table: what pandas reads from the files that `tabgate export` writes.

Columns keep the file's names, whatever `rename` says. Those in `drop` are left out. `missing` and `categorical` have no
effect. Under a shift, a changed cell is spelt as the file spells that value.
"""

import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from tabgate.data.column_selection import is_saved_index, unnamed_column
from tabgate.data.natural_language_column import NARRATIVE_COLUMN
from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import SourceFile, name_key
from tabgate.errors import CannotRun


@dataclass(frozen=True, eq=False)
class OriginalCells:
    """Reads rows of a table from its source, on first use. It never gives out the target.

    Attributes:
        files: The source's files, whose rows follow each other.
        positions: For each row of the table, its position among those rows.
        decimal: The decimal mark that is declared, or that the table's numbers show.
        parsed: The features as tabgate parsed them.
        source_names: For each renamed feature, its name in the source.
    """

    files: tuple[SourceFile, ...]
    positions: NDArray[np.int64]
    decimal: str
    parsed: pd.DataFrame
    source_names: Mapping[str, str]
    _frames: dict[int, pd.DataFrame] = field(default_factory=dict, repr=False)

    @classmethod
    def as_exported(cls, parsed: pd.DataFrame, source_names: Mapping[str, str]) -> "OriginalCells":
        def read(decimal: str) -> pd.DataFrame:
            text = parsed.rename(columns=dict(source_names)).to_csv(index=False)
            return pd.read_csv(io.StringIO(text), float_precision="round_trip", low_memory=False)

        return cls((SourceFile(len(parsed), read),), np.arange(len(parsed)), ".", parsed, source_names)

    def like(self, test: pd.DataFrame, wanted: Collection[Any] = ()) -> pd.DataFrame:
        """Return the rows and columns of `test` as the source has them, with any changes that a shift made.

        A saved index is a column only if `wanted` names it.
        """
        # A row that a shift made up borrows the first row's cells, and replaces all that differ.
        rows = self.parsed.index.get_indexer(test.index).clip(min=0)
        source, levels = self._take(rows)
        wanted = set(map(name_key, wanted))
        columns = {name: source[name] for name in source if name_key(name) in wanted and is_saved_index(name)}
        for feature, cells in test.items():
            name = self._name_in(source, str(feature))
            if name is None:
                columns[feature] = cells.set_axis(source.index)
            else:
                columns[name] = self._shifted(source[name], self.parsed[feature].iloc[rows], cells)
        frame = pd.DataFrame(columns)
        index = [level for level in levels if level in frame and name_key(level) not in wanted]
        return frame.set_index(index) if index else frame

    def _take(self, rows: NDArray[np.intp]) -> tuple[pd.DataFrame, list[Any]]:
        """Return these rows of the table, with a saved index as columns, and the names of those columns."""
        positions = self.positions[rows]
        starts = np.cumsum([0, *(file.rows for file in self.files)])
        file_of = np.searchsorted(starts, positions, side="right") - 1
        parts = [self._frame(int(each)).iloc[positions[file_of == each] - starts[each]] for each in np.unique(file_of)]
        spelling = {name_key(name): name for name in parts[-1].columns}
        frame = pd.concat([part.rename(columns=lambda name: spelling.get(name_key(name), name)) for part in parts])
        frame = frame.iloc[np.argsort(np.argsort(file_of, kind="stable"))]
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        if levels:
            frame = frame.reset_index(levels)
        return frame if frame.index.is_unique else frame.reset_index(drop=True), levels

    def _frame(self, number: int) -> pd.DataFrame:
        if number not in self._frames:
            self._frames[number] = self.files[number].read(self.decimal)
        return self._frames[number]

    def _name_in(self, source: pd.DataFrame, feature: str) -> Any:
        """Return the source's name for a feature, or None if the feature is not from there."""
        # The source's own sentences may state the answer.
        if feature not in self.parsed or feature == NARRATIVE_COLUMN:
            return None
        names = {unnamed_column(place): name for place, name in enumerate(source.columns)}
        names |= {name_key(name): name for name in source.columns}
        return names.get(name_key(self.source_names.get(feature, feature)))

    def _shifted(self, cells: Column, before: Column, after: Column) -> Column:
        """Apply to the source's `cells` what a shift changed between the parsed columns `before` and `after`."""
        before, after = before.set_axis(cells.index), after.set_axis(cells.index)
        if is_numeric_dtype(before) != is_numeric_dtype(after):
            return after
        changed = (before != after) & (before.notna() | after.notna())
        if not changed.any():
            return cells
        if is_numeric_dtype(after) and is_numeric_dtype(cells) and not is_bool_dtype(cells):
            return cells.astype("float64").mask(changed, after)

        spellings = self._spellings(str(before.name))
        is_new = changed & after.notna() & ~after.isin(spellings.index)
        if is_new.any() and is_numeric_dtype(after):
            raise CannotRun(
                f"the shift puts {after[is_new].iloc[0]:g} into the column {cells.name}, but pandas does not read "
                f"that column as numbers, so a trained model cannot be given it"
            )
        spelt = after.astype(object).map(spellings).astype(object).mask(is_new, after)
        shifted = cells.astype(object).mask(changed, spelt)
        fits_its_dtype = not is_new.any() and (shifted.notna().all() or cells.dtype.kind not in "biu")
        return shifted.astype(cells.dtype) if fits_its_dtype else shifted.infer_objects()

    def _spellings(self, feature: str) -> Column:
        """By parsed value, the cell of the first row that has it."""
        values = self.parsed[feature]
        rows = np.flatnonzero(values.notna() & ~values.duplicated())
        if not len(rows):
            return pd.Series([], dtype=object)
        source, _ = self._take(rows)
        cells: Column = source[self._name_in(source, feature)]
        return cells.astype(object).set_axis(pd.Index(values.iloc[rows]))
