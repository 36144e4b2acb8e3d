"""Checks on what a user gives us. A failed check raises a one-line error that names the cause.

A check translates its `name`, `expected` and `kind` when it fails. If one of them holds a value,
give it as a `Phrase`. A name of one word is an identifier, and is not translated.
"""

import importlib
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from numbers import Real
from typing import Any

from lab10.i18n import Phrase, msgid, tr, translation, unknown

EXTRAS = {
    "html": "cssselect2 selectolax tinycss2 webencodings",
    "pdf": "pypdfium2",
    "gym": "gymnasium",
    "xlsx": "openpyxl",
}


def require(holds: bool, name: str | Phrase, expected: str | Phrase, value: object) -> None:
    if not holds:
        message = msgid("{name} must be {expected}, not {value!r}")
        expected = translation(expected) if isinstance(expected, str) else expected
        raise ValueError(tr(message, name=_subject(name), expected=expected, value=value))


def _subject(name: str | Phrase) -> str:
    if isinstance(name, Phrase):
        return str(name)
    # In Chinese, an identifier needs a space after it, and other words do not.
    return translation(name) if " " in name else tr("{identifier}", identifier=name)


def at_most(name: str | Phrase, size: int, limit: int) -> None:
    if size > limit:
        message = msgid("{name} may be at most {limit:,}, not {size:,}")
        raise ValueError(tr(message, name=_subject(name), limit=limit, size=size))


def number(name: str | Phrase, value: Any, low: float, high: float, /, **parts: object) -> float:
    """`parts` fill in the name. In a long loop, that is quicker than a `Phrase` for each value."""
    is_number = type(value) in (float, int) or (type(value) is not bool and isinstance(value, Real))
    if not (is_number and low <= value <= high):
        name = Phrase(str(name), **parts) if parts else name
        require(False, name, Phrase("a number from {low:,} to {high:,}", low=low, high=high), value)
    return float(value) + 0.0  # adding zero turns -0.0 into 0.0


def whole(name: str | Phrase, value: Any, low: int, high: int) -> int:
    require(number(name, value, low, high).is_integer(), name, "a whole number", value)
    return int(value)


def seed(value: Any) -> int:
    return whole("seed", value, 0, 2**64 - 1)


def numbers(name: str, values: Any, count: int, low: float, high: float) -> tuple[float, ...]:
    in_order = isinstance(values, Iterable) and not isinstance(values, Mapping | Set)
    items = list(values) if in_order else []
    require(len(items) == count, name, Phrase("{count} numbers in a list", count=count), values)
    each = Phrase("Each of {name}", name=name)
    return tuple(number(each, item, low, high) for item in items)


def choice(kind: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(unknown(kind, value, options))
    return value


def name_matcher(kind: str, options: Collection[str]) -> Callable[[object], str]:
    """Return a function like `choice` that ignores letter case, spaces and full-width forms."""
    exact, by_spelling = dict.fromkeys(options), dict[str, str | None]()
    for option in options:
        spelling = normalize(option)
        by_spelling[spelling] = None if spelling in by_spelling else option  # None: ambiguous

    def match(value: object) -> str:
        loose = isinstance(value, str) and value not in exact and by_spelling.get(normalize(value))
        return choice(kind, loose or value, exact)

    return match


def normalize(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def printable(text: str) -> str:
    """Replace line breaks and terminal codes with spaces."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def import_extra(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        message = msgid(
            "This needs the extra {extra!r}. In the lab's folder, run pip install -e "
            '".[{extra}]"; or anywhere, pip install {packages}'
        )
        raise ModuleNotFoundError(tr(message, extra=extra, packages=EXTRAS[extra])) from None
