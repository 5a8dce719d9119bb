"""Python's, numpy's and pandas's values as those that JSON has, within a bound."""

import datetime
import math
import sys
from collections.abc import Callable
from typing import Any

MAX_VALUES = 200_000
MAX_DEPTH = 100


def refuse(value: Any) -> Any:
    raise TypeError(f"JSON has no {type(value).__name__}")


class Converter:
    def __init__(self, otherwise: Callable[[Any], Any]) -> None:
        self._otherwise = otherwise
        self._room = MAX_VALUES
        self._numpy: Any = sys.modules.get("numpy")
        self._pandas: Any = sys.modules.get("pandas")

    def convert(self, value: Any, depth: int) -> Any:
        self._room -= 1
        if self._room < 0 or depth > MAX_DEPTH:
            raise ValueError("the value is too large")
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, list | tuple):
            return [self.convert(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {str(key): self.convert(item, depth + 1) for key, item in value.items()}
        if self._pandas and (value is self._pandas.NaT or value is self._pandas.NA):
            return None
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if self._numpy and isinstance(value, self._numpy.ndarray | self._numpy.generic):
            return self._convert_array(value, depth)
        return self._otherwise(value)

    def _convert_array(self, array: Any, depth: int) -> Any:
        if array.size > self._room:
            raise ValueError("the value is too large")
        if array.dtype.kind == "M":  # Finer times would come out as integers.
            array = array.astype("datetime64[us]")
        return self.convert(array.tolist(), depth + 1)


def to_plain(value: Any, otherwise: Callable[[Any], Any] = refuse) -> Any:
    """NaN and its like become None, and times text. Raises if the value is too large."""
    return Converter(otherwise).convert(value, 0)
