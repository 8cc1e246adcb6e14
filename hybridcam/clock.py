"""Model time on CAM's calendar, which has no leap years. Step n ends n time steps after the start."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from cftime import DatetimeNoLeap

from hybridcam.constants import SECONDS_PER_DAY, STEP_SECONDS


def parse_date(ymd: int) -> DatetimeNoLeap:
    """CAM's integer date: 1980110 is 10 January of year 198. Raises ValueError for a date that does not exist."""
    return DatetimeNoLeap(ymd // 10000, ymd // 100 % 100, ymd % 100)


def date_number(date: DatetimeNoLeap) -> int:
    return date.year * 10000 + date.month * 100 + date.day


def second_of_day(date: DatetimeNoLeap) -> int:
    return date.hour * 3600 + date.minute * 60 + date.second


@dataclass(frozen=True)
class Clock:
    start: DatetimeNoLeap
    step_seconds: int

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        """That of a run with these namelist keys."""
        start = parse_date(keys.get("start_ymd", 101)) + timedelta(seconds=keys.get("start_tod", 0))
        return cls(start, keys.get("dtime", STEP_SECONDS))

    def date(self, step: int) -> DatetimeNoLeap:
        return self.start + timedelta(seconds=step * self.step_seconds)

    def days(self, step: int) -> float:
        """Days since the start."""
        return step * self.step_seconds / SECONDS_PER_DAY

    def stamp(self, step: int) -> str:
        """The date as CAM puts it in file names."""
        date = self.date(step)
        return f"{date.year:04d}-{date.month:02d}-{date.day:02d}-{second_of_day(date):05d}"

    def ends(self, period: str, step: int) -> bool:
        """Whether the step ends a DAILY, MONTHLY or YEARLY period."""
        date = self.date(step)
        is_last_day = {"DAILY": True, "MONTHLY": date.day == 1, "YEARLY": date.day == date.month == 1}
        return is_last_day.get(period, False) and second_of_day(date) == 0

    def periods(self, period: str, after: int, last: int) -> int:
        """How many 6-HOURLY, DAILY, MONTHLY or YEARLY periods end after one step and by another."""

        def count(date: DatetimeNoLeap) -> int:
            days, months = 365 * date.year + date.dayofyr, 12 * date.year + date.month
            counts = {"6-HOURLY": 4 * days + date.hour // 6, "DAILY": days, "MONTHLY": months, "YEARLY": date.year}
            return int(counts.get(period, 0))

        return count(self.date(last)) - count(self.date(after))
