"""Turns any Python value into plain JSON, without raising and without changing or consuming it."""

import dataclasses
import datetime
import math
from collections import UserString, deque
from collections.abc import Callable, Mapping, Set
from enum import Enum
from pathlib import PurePath
from typing import Any

from tierwatch.digests import canonical_json

MAX_DEPTH = 100
MAX_CONTAINERS = 200_000

_JSON_SCALARS = frozenset((str, bool, type(None)))
_MAX_INT_BITS = 10_000  # Python refuses to print much longer ones.


def to_jsonable(value: Any) -> Any:
    """Return a copy made of dicts, lists and scalars. A JSON value comes back equal."""
    if type(value) in _JSON_SCALARS:
        return value
    if type(value) is dict:
        flat = value.copy()
        for key, item in flat.items():
            kind = type(item)
            is_json = kind in _JSON_SCALARS or (kind is int and item.bit_length() <= _MAX_INT_BITS)
            if type(key) is not str or not is_json:
                break
        else:
            return flat
    return _Copier().copy(value)


def describe(value: Any, how: Callable[[Any], str] = repr) -> str:
    """`repr` or `str` of something whose methods may be broken."""
    try:
        return str.__str__(how(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def error_text(error: BaseException | str) -> str:
    return error if isinstance(error, str) else f"{type(error).__name__}: {describe(error, str)}"


class _Copier:
    def __init__(self) -> None:
        self._ancestors: set[int] = set()
        self._containers = 0

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON_SCALARS:
            return value
        if kind is int:
            return value if value.bit_length() <= _MAX_INT_BITS else hex(value)
        if kind is float:
            return value if math.isfinite(value) else canonical_json(value)
        if id(value) in self._ancestors:
            return "<cycle>"
        if len(self._ancestors) >= MAX_DEPTH:
            return "<nested too deeply>"
        self._ancestors.add(id(value))
        try:
            return self._convert(value)
        except Exception:
            return describe(value)
        finally:
            self._ancestors.discard(id(value))

    def _convert(self, value: Any) -> Any:
        if isinstance(value, (dict, list, tuple, deque, Mapping, Set)):
            return self._container(value)
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int | float):
            return self.copy(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value).decode(errors="backslashreplace")
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        # These are imported late because the hook, which must start fast, sees only JSON.
        from decimal import Decimal
        from uuid import UUID

        if isinstance(value, PurePath | UUID | Decimal | UserString):
            return str(value)
        if hasattr(type(value), "model_dump"):
            return self.copy(value.model_dump(by_alias=True, warnings=False))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = dataclasses.fields(value)
            return self._container({field.name: getattr(value, field.name) for field in fields})
        return describe(value)

    def _container(self, value: Any) -> Any:
        # An object that is referenced many times can make a small value huge as JSON.
        self._containers += 1
        if self._containers > MAX_CONTAINERS:
            return "<too large>"
        if isinstance(value, Mapping):
            copied: dict[str, Any] = {}
            for key, item in list(value.items()):
                name = self._name(key)
                while name in copied:  # 1 and "1" are different keys, and both must show.
                    name += "'"
                copied[name] = self.copy(item)
            return copied
        items = [self.copy(item) for item in list(value)]
        return sorted(items, key=canonical_json) if isinstance(value, Set) else items

    def _name(self, key: Any) -> str:
        name = self.copy(key)
        return name if isinstance(name, str) else canonical_json(name)
