"""The plain values that the stages work on, and how to work on many of them at once."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from lab10.i18n import Phrase, tr
from lab10.limits import MAX_DEPTH

KeyPath = tuple[str, ...]  # the keys that lead to a value; lists add nothing to it
Values = Sequence[Any]  # all the values at one path, such as the price of every record
Removed = Counter[tuple[KeyPath, str]]  # how often something was removed, by path and reason

TOO_DEEP = Phrase(
    "The input contains itself, or is nested more than {limit} levels deep", limit=MAX_DEPTH
)


class Verbatim(str):
    """Text that the pipeline wrote itself, such as `<binary, 3 bytes>`. It is never quoted."""


class OrderedKey(str):
    """A key whose position means something, as in a ranking. Other keys are sorted by name."""

    position = 0


class RowsKey(str):
    """The key of the rows made from a record's parallel lists. It is no part of a path."""


def extend_path(path: KeyPath, key: str) -> KeyPath:
    return path if type(key) is RowsKey else (*path, key)


SCALAR_TYPES = {str, int, float, bool, type(None), Verbatim}
PLAIN_TYPES = {dict, list, bytes, *SCALAR_TYPES}


@dataclass(frozen=True)
class Columns(Sequence[Mapping[str, Any]]):
    """A large table, stored by column. A dict for each row would take several times the memory."""

    cells: dict[str, Values]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        row = range(self.length)[index]
        if isinstance(row, range):
            return self.take(row)
        return MappingProxyType({name: column[row] for name, column in self.cells.items()})

    def take(self, rows: Sequence[int]) -> "Columns":
        cells = self.cells.items()
        return Columns({name: [column[row] for row in rows] for name, column in cells}, len(rows))

    def map_cells(self, function: Callable[[str, Any], Any]) -> "Columns":
        """Replace each cell with `function(column_name, cell)`."""
        cells: dict[str, Values] = {
            name: [function(name, cell) for cell in column] for name, column in self.cells.items()
        }
        return Columns(cells, self.length)

    def records(self) -> list[dict[str, Any]]:
        rows = zip(*self.cells.values(), strict=True)
        return [dict(zip(self.cells, row, strict=True)) for row in rows]


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(str(TOO_DEEP))


@contextmanager
def depth_guard() -> Iterator[None]:
    """Give the same error if Python's call stack runs out before `check_depth` notices."""
    try:
        yield
    except RecursionError:
        raise ValueError(str(TOO_DEEP)) from None


def is_blank(value: Any) -> bool:
    """Whether a plain value is None, NaN or empty. 0 and False are not blank."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value != value or value in ({}, [], b"")  # only NaN differs from itself


# JSON text

JSON_START = re.compile(r"\ufeff?\s*[{\[]")


def json_in(text: str | bytes) -> Any:
    """Return the record or list that a string holds as JSON, or else the string."""
    with suppress(ValueError):
        decoded = text.decode() if isinstance(text, bytes) else text
        if JSON_START.match(decoded):
            return parse_json(decoded.removeprefix("\ufeff"))
    return text


@depth_guard()
def parse_json(text: str) -> Any:
    r"""Read one JSON value, or a list of them from JSON Lines.

    >>> parse_json('{"price": 19.90}\n{"price": 0.5}')
    [{'price': '19.90'}, {'price': 0.5}]
    """
    decoder = json.JSONDecoder(parse_float=_float_or_text, strict=False)
    values: list[Any] = []
    text = text.rstrip()
    end = 0
    try:
        while end < len(text) or not values:
            while text[end : end + 1].isspace():
                end += 1
            value, end = decoder.raw_decode(text, end)
            values.append(value)
    except json.JSONDecodeError as error:
        raise ValueError(tr("The input is not valid JSON: {error}", error=error)) from None
    except ValueError:
        raise ValueError(
            tr("The input has a number of thousands of digits; put it in quotes")
        ) from None
    return values if len(values) > 1 else values[0]


def _float_or_text(digits: str) -> float | str:
    """Keep the text if a float would print differently, as 19.90 would."""
    return number if repr(number := float(digits)) == digits else digits


# Many texts at once

BATCH = 100  # values; the text of a small batch stays in the processor's cache


def joined(texts: Sequence[str]) -> Iterator[str]:
    """Join many texts, so that one search covers them. A batch at a time saves memory."""
    return (" ".join(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH))
