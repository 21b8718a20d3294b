"""Dates that users declare, to the day, the month or the year."""

import calendar
import datetime
import re
from typing import Annotated

from pydantic import BeforeValidator


def _day(value: object, last: bool) -> str:
    match = re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?", str(value).strip())
    if not match:
        raise ValueError(f"write {str(value)!r} with the year first, as in 2024, 2024-06 or 2024-06-30")
    year = int(match[1])
    month = int(match[2] or (12 if last else 1))
    return datetime.date(year, month, int(match[3] or (calendar.monthrange(year, month)[1] if last else 1))).isoformat()


# A table counts as new only if even its earliest date is past a model's latest. Both compare as text.
FirstDay = Annotated[str, BeforeValidator(lambda value: _day(value, last=False))]
LastDay = Annotated[str, BeforeValidator(lambda value: _day(value, last=True))]
