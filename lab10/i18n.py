"""Translation, in the manner of gettext.

The English sentence is written where it is used, as in `tr("{name} is missing.", name=name)`.
It is also the key of its Chinese translation in locale/zh.json.
"""

import inspect
import json
import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

LANGUAGES = ("en", "zh")

Function = TypeVar("Function", bound=Callable[..., Any])

_default = "en"
_temporary: ContextVar[str | None] = ContextVar("language", default=None)


def set_language(lang: str) -> None:
    """Set the language of tables, findings, reports and errors from now on: "en" or "zh"."""
    global _default
    spelling = unicodedata.normalize("NFKC", str(lang)).strip().lower()
    _default = _known("language", spelling if spelling in LANGUAGES else lang)


def _known(kind: str, lang: str) -> str:
    if lang not in LANGUAGES:
        raise ValueError(unknown(kind, lang, LANGUAGES))
    return lang


@contextmanager
def using_language(lang: str | None) -> Iterator[None]:
    token = _temporary.set(_known("language", lang or language()))
    try:
        yield
    finally:
        _temporary.reset(token)


def errors_follow_lang(function: Function) -> Function:
    """Give a function's errors in its `lang`. With the default, "en", `set_language` decides."""
    position = list(inspect.signature(function).parameters).index("lang")

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        lang = args[position] if position < len(args) else kwargs.get("lang")
        if lang == "en" or lang not in LANGUAGES:
            return function(*args, **kwargs)
        run = copy_context().run
        run(_temporary.set, lang)
        result = run(function, *args, **kwargs)
        # A generator does its work later, one item at a time.
        return iter(partial(run, next, result), None) if inspect.isgenerator(result) else result

    return cast(Function, call)


def language() -> str:
    return _temporary.get() or _default


@cache
def catalogue(lang: str, section: str) -> dict[str, str]:
    if _known("lang", lang) == "en":
        return {}
    path = Path(__file__).with_name("locale") / f"{lang}.json"
    return dict(json.loads(path.read_bytes())[section])


def tr(english: str, lang: str | None = None, /, **values: object) -> str:
    """Translate a message, and fill in its values."""
    return translation(english, lang).format(**values)


def translation(english: str, lang: str | None = None) -> str:
    return catalogue(lang or language(), "messages").get(english, english)


def msgid(english: str) -> str:
    """Mark a message that is translated later, so that the tests look for it in the catalogue."""
    return english


class Phrase:
    """A part of an error message. It is translated only if the error happens.

    >>> str(Phrase("The weight of {name}", name="button"))
    'The weight of button'
    """

    def __init__(self, english: str, /, **values: object) -> None:
        self.english, self.values = english, values

    def __str__(self) -> str:
        return tr(self.english, **self.values)


def unknown(kind: str, value: object, options: Collection[str]) -> str:
    shown = ", ".join([*options][:40]) + (", ..." if len(options) > 40 else "")
    message = msgid("Unknown {kind} {value!r}; choose from {options}")
    return tr(message, kind=translation(kind), value=value, options=shown)


SYSTEM_ERRORS = (
    msgid("No such file or directory"),
    msgid("Is a directory"),
    msgid("Not a directory"),
    msgid("File exists"),
    msgid("File name too long"),
    msgid("File too large"),
    msgid("Invalid argument"),
    msgid("Permission denied"),
    msgid("Read-only file system"),
    msgid("No space left on device"),
    msgid("Disk quota exceeded"),
)


def tr_error(error: Exception) -> Exception:
    """Translate the cause that the operating system gave for an error, if it is a common one."""
    if isinstance(error, OSError) and language() != "en":
        cause = os.strerror(error.errno or 0)
        error.strerror = translation(cause) if cause in SYSTEM_ERRORS else error.strerror
    return error


def tr_description(text: str) -> str:
    """Translate a built-in reward or safeguard that a record describes. A user's words stay."""
    phrase, bracket, parameters = text.partition(" (")
    return catalogue(language(), "descriptions").get(phrase, phrase) + bracket + parameters


def gloss(name: str) -> str | None:
    """Translate the name of a built-in action, candidate, design or setting."""
    return catalogue(language(), "names").get(name)


def glossed(name: str, scope: str = "") -> str:
    """Write a name as the user types it, with its translation in brackets if it has one."""
    meaning = gloss(scope + name)
    return tr("{name} ({meaning})", name=name, meaning=meaning) if meaning else name


def listed(items: Iterable[str]) -> str:
    return tr(", ").join(items)


def clauses(items: Iterable[str]) -> str:
    return tr("; ").join(items)


def sentences(items: Iterable[str]) -> str:
    return tr(" ").join(items)


def amount(value: float) -> str:
    """Write a measured number with as many digits as a reader can use.

    >>> amount(1384.6875), amount(17.5), amount(0.984375), amount(-0.0004)
    ('1385', '17.5', '0.984', '-0.0004')
    """
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
