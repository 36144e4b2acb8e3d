"""The notices that say what the text lacks. They hold names and counts, never a reply's values.

Each is a line of the form `[Word: ...]`. Data that could look like one is always put in quotes.
"""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from lab10.i18n import tr
from lab10.observe.account import no_match, unmatched
from lab10.observe.layout import dotted, escape, quote
from lab10.observe.omissions import Omissions
from lab10.observe.search import Matches
from lab10.observe.values import KeyPath

NAMES_ROOM = 200  # characters; more names than that are only counted
VALUELESS_ROOM = 60  # the same for null fields, of which a reply can have dozens
FIND_ROOM = 40


class UnmatchedFieldWarning(UserWarning):
    """A name matches nothing in the reply. It may be misspelt."""


def write_notices(omissions: Omissions, lang: str) -> list[str]:
    def list_paths(paths: Iterable[KeyPath]) -> str:
        return _listed(sorted(map(dotted, paths)), lang)

    lines = []
    if omissions.errors or omissions.unnamed:
        names = ", ".join(map(list_paths, filter(None, [omissions.errors, omissions.unnamed])))
        lines.append(tr("[Left out: the reply also has {names}]", lang, names=names))
    if omissions.continuations:
        names = list_paths(omissions.continuations)
        lines.append(tr("[Partial: the source has more records, says {names}]", lang, names=names))
    if omissions.unmatched:
        lines.append(tr("[Not found: {names}]", lang, names=_listed(omissions.unmatched, lang)))
    if omissions.valueless:
        names = _listed(omissions.valueless, lang, VALUELESS_ROOM)
        if len(omissions.valueless) > 1:
            lines.append(tr("[Missing: {names} have no value]", lang, names=names))
        else:
            lines.append(tr("[Missing: {names} has no value]", lang, names=names))
    if count := omissions.private_count:
        lines.append(tr("[Left out: {count} key(s) starting with _]", lang, count=count))
    if count := omissions.hidden_chars:
        lines.append(tr("[Left out: {count} chars of hidden text]", lang, count=count))
    return lines


def warn_unmatched(omissions: Omissions, data: Any, stacklevel: int) -> None:
    """Tell the programmer of each unmatched name, unless an error in the reply explains it."""
    for name in [] if omissions.errors else unmatched(data, omissions.unmatched):
        warnings.warn(no_match(**name), UnmatchedFieldWarning, stacklevel + 1)


def found_notice(matches: Matches, find: str, lang: str) -> str:
    parts = []
    if matches.records or not matches.lines:
        shown, total = matches.records_kept, matches.records
        parts.append(tr("{shown} of {total} records", lang, shown=shown, total=total))
    if matches.lines:
        shown, total = matches.lines_kept, matches.lines
        parts.append(tr("{shown} of {total} lines", lang, shown=shown, total=total))
    text = quote(find if len(find) <= FIND_ROOM else find[:FIND_ROOM] + "…")
    return tr("[Found: {counts} contain {text}]", lang, counts=", ".join(parts), text=text)


def _listed(names: Sequence[str], lang: str, max_chars: int = NAMES_ROOM) -> str:
    first, *others = map(escape, names)
    for index, name in enumerate(others):
        if len(first) + len(name) > max_chars:
            return tr("{names} and {count} more", lang, names=first, count=len(others) - index)
        first += f", {name}"
    return first
