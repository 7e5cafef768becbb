"""The kinds of field that a schema is written in. Each checks a value from a file.

A size may be a name, such as "rows", or a name plus a number. Its first use fixes it, and every
later one must agree. Compiled code trusts its arrays, so nothing reaches a model unchecked.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._base.errors import InputError

Sizes = dict[str, int]


class Field(ABC):
    """Something that a file may hold."""

    @abstractmethod
    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        """`value` as a model takes it, or an error that says what `name` should have been."""


def _require(is_sound: object, name: str, wanted: str) -> None:
    if not is_sound:
        raise InputError(f"{name} is not {wanted}")


def _has_size(found: int, size: int | str | None, sizes: Sizes) -> bool:
    if not isinstance(size, str):
        return size in (None, found)
    name, _, more = size.partition("+")
    return sizes.setdefault(name, found - int(more or 0)) + int(more or 0) == found


@dataclass(frozen=True)
class Flag(Field):
    """True or false."""

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        _require(isinstance(value, bool), name, "true or false")
        return value


@dataclass(frozen=True)
class Whole(Field):
    """An integer within bounds."""

    least: float = 0
    most: float = 2**62

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        is_sound = type(value) is int and self.least <= value <= self.most
        _require(is_sound, name, "a whole number in its range")
        return value


@dataclass(frozen=True)
class Number(Field):
    """A float within bounds. Unless it must be `finite`, it may be NaN or infinite."""

    least: float = -math.inf
    most: float = math.inf
    finite: bool = True

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        _require(type(value) in (int, float), name, "a number")
        _require(math.isfinite(value) or not self.finite, name, "finite")
        _require(not (value < self.least or value > self.most), name, "in its range")
        return float(value)


#: The `least` of a number that must be above zero.
POSITIVE = math.ulp(0.0)


@dataclass(frozen=True)
class Text(Field):
    """A string, or one of some `choices`."""

    choices: Collection[str] = ()

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        _require(isinstance(value, str), name, "text")
        _require(not self.choices or value in self.choices, name, " or ".join(self.choices))
        return value


class Array(Field):
    """An array of float, int or bool. A size of None may be anything."""

    def __init__(
        self, kind: type, *shape: int | str | None, least: float = -math.inf, finite: bool = True
    ) -> None:
        self.dtype, self.shape, self.least, self.finite = np.dtype(kind), shape, least, finite

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        is_array = isinstance(value, np.ndarray) and value.dtype.kind == self.dtype.kind
        _require(is_array and value.ndim == len(self.shape), name, "the right kind of array")
        fits = all(_has_size(*pair, sizes) for pair in zip(value.shape, self.shape, strict=True))
        _require(fits, name, "of the size that the rest implies")
        _require(not self.finite or np.isfinite(value).all(), name, "finite")
        _require(not (value < self.least).any(), name, "in its range")
        return value.astype(self.dtype, order="C", copy=False)


@dataclass(frozen=True)
class ListOf(Field):
    """A list of one kind of field. The sizes named in `own` may differ from item to item."""

    item: Field
    size: int | str | None = None
    own: Collection[str] = ()

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        _require(isinstance(value, list), name, "a list")
        _require(_has_size(len(value), self.size, sizes), name, "as long as the rest implies")
        items = []
        for place, item in enumerate(value):
            items.append(self.item.read(item, f"{name}[{place}]", sizes))
            for size in self.own:
                sizes.pop(size, None)
        return items


@dataclass(frozen=True)
class Maybe(Field):
    """A field that may be null or left out, and then is the `default`."""

    field: Field
    default: Any = None

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        return self.default if value is None else self.field.read(value, name, sizes)


class Either(Field):
    """The first of some fields that the value suits."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        for field in self.fields[:-1]:
            try:
                field.read(value, name, sizes.copy())
            except InputError:
                continue
            return field.read(value, name, sizes)
        return self.fields[-1].read(value, name, sizes)


@dataclass(frozen=True)
class MapOf(Field):
    """Any names, each with one kind of field."""

    item: Field

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        _require(isinstance(value, dict), name, "a record")
        return {key: self.item.read(item, f"{name}.{key}", sizes) for key, item in value.items()}


class Record(Field):
    """Named fields, and no others."""

    def __init__(self, **fields: Field) -> None:
        self.fields = fields

    def read(self, value: Any, name: str, sizes: Sizes) -> Any:
        _require(isinstance(value, dict), name, "a record")
        for key in value:
            _require(key in self.fields, f"{name}.{key}", "part of the format")
        return {
            key: field.read(value.get(key), f"{name}.{key}", sizes)
            for key, field in self.fields.items()
        }
