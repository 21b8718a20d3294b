"""Parses a column of dates, whatever their format, and writes them in ISO 8601."""

import pandas as pd

from tabgate.data.column_kinds import as_dates
from tabgate.data.number_parsing import MISSING, Column
from tabgate.data.raw_table import declare_hint, first_cell
from tabgate.errors import DataError

DAYS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y")
NAMED_DAYS = ("%d-%b-%Y", "%d-%b-%y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
TIMES = ("", "-%H:%M", "-%H:%M:%S", "-%I:%M-%p", "-%I:%M:%S-%p")
DATE_LIKE = r"\w{1,9}[-/. ]+\w{1,9}[-/., ]+[0-9]{1,4}(?:[ T].{4,12})?"
ISO_TIMESTAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9:.]+(?:Z|[-+][0-9:]+)?)?"
# A spreadsheet shows a date that has lost its format as the number of days since its day zero.
SERIAL = r"[0-9]{5}(?:[.,][0-9]+)?"
SERIAL_ORIGIN = pd.Timestamp("1899-12-30")
# A serial number counts as a date only if it is this close to the column's other dates.
MAX_SERIAL_DISTANCE = pd.Timedelta(days=3653)
# With this many different dates, and this share of its values, a column is meant to hold nothing else.
MIN_DATES, MIN_DATE_SHARE = 10, 0.8
SAMPLE_SIZE = 20


def parse_dates(name: str, text: Column, notes: dict[str, str]) -> Column | None:
    """Return the column in ISO 8601, or None if it does not hold dates. Messages for the user are added to `notes`."""
    distinct = pd.Series(text.dropna().unique())
    distinct = distinct[~distinct.str.lower().isin(MISSING)]
    is_serial = distinct.str.fullmatch(SERIAL)
    written = distinct[~is_serial]
    if written.empty or written.str.fullmatch(DATE_LIKE).mean() < 0.5:
        return None
    readings = _best_readings(written)
    if not readings:
        return None

    dates = readings[0]
    serials = _from_serials(distinct[is_serial], dates)
    strays = pd.concat([dates, serials]).isna()
    if strays.any():
        _refuse_if_mostly_dates(name, text, strays)
        return None
    if any(not each.equals(dates) for each in readings):
        first = first_cell(text[text.isin(written)])
        notes[f"dates {name}"] = (
            f"in {name}, {first}, where day and month may be either way round, "
            "so the dates are left as they are written"
        )
        return text
    if len(serials):
        notes[f"note serial {name}"] = (
            f"in {name}, {first_cell(text[text.isin(serials.index)])}, "
            f"which is read as a spreadsheet's number for {serials.iloc[0]:%Y-%m-%d}"
        )
    dates = pd.concat([dates, serials])
    has_times = (dates != dates.dt.normalize()).any()
    return text.map(dates.dt.strftime("%Y-%m-%d %H:%M:%S" if has_times else "%Y-%m-%d")).astype("str")


def _best_readings(written: Column) -> list[Column]:
    """Parse the cells with each of the formats that fit most of them. A reading is indexed by the cells."""
    dashed = written.str.replace(r"([0-9])T([0-9])", r"\1 \2", regex=True).str.replace(r"[-/., ]+", "-", regex=True)
    dashed = dashed.set_axis(pd.Index(written))
    readings = []
    for form in (day + time for day in (*DAYS, *NAMED_DAYS) for time in TIMES):
        if pd.to_datetime(dashed[:SAMPLE_SIZE], format=form, errors="coerce").notna().mean() >= 0.5:
            readings.append(pd.to_datetime(dashed, format=form, errors="coerce"))
    most = max((each.count() for each in readings), default=0)
    return [each for each in readings if each.count() == most]


def _from_serials(serials: Column, others: Column) -> Column:
    """Convert serial numbers to dates. One that is far from the `others` becomes NaT."""
    days = pd.to_timedelta(serials.str.replace(",", ".").astype(float), unit="D")
    dates = (SERIAL_ORIGIN + days).dt.round("s").astype(others.dtype).set_axis(pd.Index(serials))
    return dates.where(dates.between(others.min() - MAX_SERIAL_DISTANCE, others.max() + MAX_SERIAL_DISTANCE))


def _refuse_if_mostly_dates(name: str, text: Column, is_stray: Column) -> None:
    """One stray cell would otherwise turn the dates into categories. `is_stray` is indexed by the distinct cells."""
    dates = is_stray.index[~is_stray]
    if len(dates) < MIN_DATES or len(dates) < MIN_DATE_SHARE * len(is_stray):
        return
    # ISO 8601 may mix days and moments, and needs no rewriting.
    cells = is_stray.index.to_series()
    if cells.str.fullmatch(ISO_TIMESTAMP).all() and as_dates(cells).notna().all():
        return
    stray = first_cell(text[text.isin(is_stray.index[is_stray])])
    raise DataError(
        f"{name} holds dates such as {dates[0]!r}, but {stray}; "
        f"fix the file, or {declare_hint('missing=WORD')} or categorical=COLUMN"
    )
