"""Calendar months in the policy's time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from zoneinfo import ZoneInfo

from tierwatch.api.drift import CallFilter
from tierwatch_collector.common.errors import Invalid

# SQL for use with `Month.parameters`.
IN_MONTH = "time >= {since:DateTime64(6)} AND time < {until:DateTime64(6)}"


@dataclass(frozen=True, order=True)
class Month:
    # Months since the start of year 0.
    number: int
    zone: str

    @classmethod
    def parse(cls, text: str, zone: str) -> Self:
        if not re.fullmatch("2[01][0-9]{2}-(0[1-9]|1[0-2])", text):
            raise Invalid("a month is written YYYY-MM, such as 2026-03, from 2000 to 2199")
        return cls(int(text[:4]) * 12 + int(text[5:]) - 1, zone)

    @classmethod
    def of(cls, time: datetime, zone: str) -> Self:
        local = time.astimezone(ZoneInfo(zone))
        return cls(local.year * 12 + local.month - 1, zone)

    def __str__(self) -> str:
        return f"{self.number // 12}-{self.number % 12 + 1:02}"

    def __add__(self, months: int) -> "Month":
        return Month(self.number + months, self.zone)

    def __sub__(self, months: int) -> "Month":
        return self + -months

    @property
    def start(self) -> datetime:
        year, month = divmod(self.number, 12)
        return datetime(year, month + 1, 1, tzinfo=ZoneInfo(self.zone)).astimezone(UTC)

    @property
    def end(self) -> datetime:
        return (self + 1).start

    @property
    def parameters(self) -> dict[str, datetime]:
        return {"since": self.start, "until": self.end}

    def filter(self, **narrower: str) -> CallFilter:
        edges = {name: f"{time:%Y-%m-%dT%H:%M:%SZ}" for name, time in self.parameters.items()}
        return edges | {name: str(value) for name, value in narrower.items() if value}
