"""One axis of a chart: its scale, its ticks, and what a place along it stands for."""

import datetime
import sys
from typing import Any

import numpy
from matplotlib import dates, ticker
from matplotlib.category import StrCategoryLocator


def tidy(number: float, digits: int = 12) -> float:
    """Without the noise that drawing has added."""
    return float(f"{number:.{digits}g}")


def is_number(label: str) -> bool:
    try:
        float(label.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return False
    return True


class Scale:
    def __init__(self, axis: Any) -> None:
        self._axis = axis
        self._ticks = [float(tick) for tick in axis.get_majorticklocs()]
        self._labels = [label.get_text() for label in axis.get_majorticklabels()]
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        # By name, because matplotlib's own and pandas's have no base in common.
        self._is_time = any("Date" in kind.__name__ for kind in type(converter).__mro__)
        locator = axis.get_major_locator()
        self._has_categories = isinstance(locator, StrCategoryLocator)
        self._is_named = self._has_categories or isinstance(locator, ticker.FixedLocator)

    def _kind(self) -> str:
        if self._is_time:
            return "datetime"
        has_words = any(label and not is_number(label) for label in self._labels)
        counts = self._ticks == list(range(len(self._ticks)))
        if self._has_categories or (self._is_named and has_words and counts):
            return "categorical"
        return str(self._axis.get_scale())

    def _time_at(self, place: float) -> str:
        # Along a regular series, pandas counts periods and not days.
        if frequency := getattr(self._axis, "freq", None):
            period = sys.modules["pandas"].Period(ordinal=round(place), freq=frequency)
            return str(period.start_time.isoformat())
        return str(dates.num2date(place).isoformat())

    def values(self, places: Any, given: Any = ()) -> list[Any]:
        """`given` is what the user plotted there, the better answer for words and dates."""
        if len(given) == len(places) and all(isinstance(one, str | datetime.date) for one in given):
            return list(given)
        numbers: list[float] = numpy.ma.filled(places, numpy.nan).tolist()
        if not self._is_time:
            return numbers
        return [self._time_at(number) if numpy.isfinite(number) else None for number in numbers]

    def label_at(self, place: float) -> str:
        if self._is_named and self._labels:
            pairs = zip(self._ticks, self._labels, strict=False)
            return str(min(pairs, key=lambda pair: abs(pair[0] - place))[1])
        return self._time_at(place) if self._is_time else f"{tidy(place):.12g}"

    def describe(self, name: str) -> dict[str, Any]:
        return {
            f"{name}_scale": self._kind(),
            f"{name}_ticks": self.values(numpy.array(self._ticks)),
            f"{name}_tick_labels": self._labels,
        }
