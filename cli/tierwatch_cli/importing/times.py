"""Reads times as logs and spreadsheets write them. An ambiguous time is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from dateutil import parser, tz

DateOrder = Literal["dmy", "mdy"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{2,4})\b")
_MICROSECONDS_BY_DIGITS = {10: 1e6, 13: 1e3, 16: 1, 19: 1e-3}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - in the file's zone
_CJK_UNITS = str.maketrans("年月日時分秒", "// :: ")
_UNLIKE_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)  # noqa: DTZ001


def date_order_shown(times: Iterable[object]) -> DateOrder | None:
    """One date such as 25/01/2027 settles how the others in its file are read."""
    orders = set[DateOrder]()
    for match in filter(None, (_DAY_OR_MONTH_FIRST.match(str(time)) for time in times)):
        if int(match[1]) > 12 or match[2] == ".":
            orders.add("dmy")
        elif int(match[3]) > 12:
            orders.add("mdy")
    return orders.pop() if len(orders) == 1 else None


@dataclass
class TimeReader:
    zone: tzinfo
    order: DateOrder | None
    used_zone: bool = False

    def read(self, value: object) -> datetime:
        text = str(value).strip()
        try:
            time = self._parse(text)
        except (parser.ParserError, ArithmeticError) as error:
            raise ValueError(f"{text!r} is not a time such as 2027-01-31T09:30:00Z") from error
        if time.tzinfo is None:
            self.used_zone = True
            time = time.replace(tzinfo=self.zone)
            if time.utcoffset() != time.replace(fold=1).utcoffset():
                raise ValueError(f"the clocks changed at {text!r}: add its offset from UTC")
        if not 2000 <= time.year < 2100:
            raise ValueError(f"{text!r} is not in this century")
        return time.astimezone(UTC)

    def _parse(self, text: str) -> datetime:
        if number := re.fullmatch(r"(\d+)(?:[.,](\d+))?", text):
            amount, digits = float(f"{number[1]}.{number[2] or 0}"), len(number[1])
            if unit := _MICROSECONDS_BY_DIGITS.get(digits):
                return EPOCH + timedelta(microseconds=amount * unit)
            if digits == 5:
                return _SPREADSHEET_EPOCH + timedelta(seconds=round(amount * 86_400))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        # dateutil takes GMT+9 for nine hours behind, as POSIX does and people do not.
        spelled = re.sub(r"\s*(?:GMT|UTC)(?=[+-]\d)", " ", text.translate(_CJK_UNITS))
        if date := _DAY_OR_MONTH_FIRST.match(spelled):
            spelled = self._year_first(date) + spelled[date.end() :]
        # dateutil takes missing parts from a default. Two different defaults reveal such a gap.
        one, other = (
            parser.parse(spelled, default=base, tzinfos=_zone) for base in _UNLIKE_DEFAULTS
        )
        if one != other:
            raise ValueError(f"{text!r} lacks its year, month or day")
        return one

    def _year_first(self, date: re.Match[str]) -> str:
        first, _, second, year = date.groups()
        if self.order is None and int(first) != int(second):
            raise ValueError(f"{date[0]} could be read two ways: give --date-order dmy or mdy")
        day, month = (first, second) if self.order == "dmy" else (second, first)
        if int(month) > 12:
            raise ValueError(f"{date[0]} is not a date in the order {self.order}")
        return f"{'20' * (len(year) == 2)}{year}-{int(month):02}-{int(day):02}"


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(f"the zone {name} is ambiguous: write an offset such as +09:00")
    return None if offset is None else tz.tzoffset(name, offset)


def decimal_mark_shown(numbers: Iterable[object]) -> str | None:
    """One number such as 12,5 settles what 1.250 means in its file."""
    matches = (re.search(r"([.,])(?:\d\d?|\d{4,})$", str(number)) for number in numbers)
    marks = {match[1] for match in matches if match}
    return marks.pop() if len(marks) == 1 else None


def read_milliseconds(text: str, decimal_mark: str | None) -> timedelta:
    number = "".join(text.split()).removesuffix("ms") or "0"
    if decimal_mark:
        grouping = "." if decimal_mark == "," else ","
        number = re.sub(rf"[{grouping}](?=\d{{3}}\b)", "", number).replace(decimal_mark, ".")
    with suppress(ValueError):
        if 0 <= float(number) < 1e10:
            return timedelta(milliseconds=float(number))
    raise ValueError(f"duration_ms: {text!r} is not a plain number such as 1250 or 12.5")
