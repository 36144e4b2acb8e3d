"""Helpers for `ObservationLog`: split replies into entries, and find old or conflicting facts."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple, TypedDict

from lab10 import validate
from lab10.i18n import msgid, tr
from lab10.observe.documents import Text
from lab10.observe.fields import (
    UNNAMED,
    FieldTree,
    field_tree,
    names_covering,
    paths_in,
    rank,
)
from lab10.observe.layout import IN_LIST, dotted, write
from lab10.observe.notices import write_notices
from lab10.observe.omissions import Omissions, merge_omissions
from lab10.observe.values import Columns, KeyPath, Verbatim

Leaves = dict[KeyPath, Any]  # values by their path in the reply; a list is one value
EntryFields = dict[str, tuple[KeyPath, Any]]  # each path and value, by the field's name


@dataclass(frozen=True)
class Entry:
    """What one source said about one subject at one time."""

    about: str
    source: str
    time: datetime
    asked: list[str]
    fields: EntryFields
    key: str | None = None  # the field that named the subject, if the reply was a list of records


class Fact(TypedDict):
    """One source's latest value for one field of one subject."""

    about: str
    field: str
    value: Any
    was: Any  # the value that the same source gave before it changed, or None
    source: str
    time: datetime
    conflicts: dict[str, Any]  # the different values that other sources gave earlier
    age: float  # in seconds
    stale: bool
    withdrawn: bool  # the source was asked again, and gave no value or no such record


def ages_in_seconds(live: Mapping[str, float | timedelta] | None) -> dict[str, float]:
    example = 'a dict of ages, such as {"price": 60}'
    validate.require(live is None or isinstance(live, Mapping), "live", example, live)
    ages = {}
    for name, age in (live or {}).items():
        seconds = age.total_seconds() if isinstance(age, timedelta) else age
        ages[name] = validate.number("The age for {name}", seconds, 0, 10**10, name=name)
    return ages


def in_utc(time: float | datetime) -> datetime:
    return time.astimezone(UTC) if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)


# From a cleaned reply to the fields of its entries


def fields_of(cleaned: Any, names: list[str]) -> EntryFields:
    """Read a reply that is about one subject."""
    if isinstance(cleaned, Text):
        cleaned = {"exit_code": cleaned.exit_code, "text": cleaned.joined()}
    elif isinstance(cleaned, Columns):
        cleaned = cleaned.records()
    elif type(cleaned) is list and len(cleaned) == 1:  # a query that found one row
        cleaned = cleaned[0]
    return _named(dict(_leaves(cleaned, ())), (), names)


def fields_by_key(cleaned: Any, names: list[str], key: str) -> dict[str, EntryFields]:
    """Read each record that holds `key`. It also gets the fields that stand around its list."""
    subjects: dict[str, EntryFields] = {}
    key_tree = field_tree([key])

    def leads_to_key(path: KeyPath) -> bool:
        return key_tree.follow_path(path) is not UNNAMED

    def visit(value: Any, path: KeyPath, around: Leaves) -> None:
        for number, record in enumerate(value if type(value) is list else [value], 1):
            if not (leaves := dict(_leaves(record, path))):
                continue
            # This leaf must be the key with one value, or a list of records on the way to the key.
            step = next((p for p in leaves if p != path and leads_to_key(p)), None)
            if step is None or bool(names_covering(step, key_tree)) == (type(leaves[step]) is list):
                message = msgid("Record {number} has no single value for the key {key!r}")
                raise ValueError(tr(message, number=number, key=key))
            found = leaves.pop(step)
            if type(found) is list:
                visit(found, step, around | leaves)
            elif str(found) in subjects:
                raise ValueError(
                    tr("Two records of one reply have {key} = {value!r}", key=key, value=str(found))
                )
            else:
                subjects[str(found)] = _named(around | leaves, path, names)

    visit(cleaned.records() if isinstance(cleaned, Columns) else cleaned, (), {})
    return subjects


def _leaves(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if type(value) is dict:
        for key in sorted(value):
            yield from _leaves(value[key], (*path, key))
    elif value is not None:
        yield path, deepcopy(value)


def _named(leaves: Leaves, record: KeyPath, names: list[str]) -> EntryFields:
    """Name each leaf from its record, so that `offers.price` can be compared with `price`."""
    fields: EntryFields = {}
    tree = field_tree(names)
    for path in sorted(leaves, key=lambda path: rank(path, tree)):
        name = dotted(path[len(record) :] if path[: len(record)] == record else path) or "value"
        if name in fields:
            raise ValueError(
                tr("{name} is both in each record and around them; name only one", name=name)
            )
        fields[name] = path, leaves[path]
    return fields


# From entries to facts

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,3})?")


class Reading(NamedTuple):
    """One field of one entry."""

    entry: Entry
    turn: int  # how many replies had been logged, with this one
    field: str
    path: KeyPath
    value: Any
    was: Any


class Latest:
    """What the sources said last. It is updated with each reply, so no history is read again."""

    def __init__(self) -> None:
        self.turn = 0
        # By subject, field and source. The newest source comes last.
        self.readings: dict[str, dict[str, dict[str, Reading]]] = defaultdict(dict)
        # The last turn on which each name was asked for, by subject and source.
        self.asked: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        self.listed: dict[tuple[str, str], dict[str, Entry]] = {}  # the subjects, by source and key
        self.omissions: dict[tuple[str, str | None, str | None], Omissions] = {}

    def add(
        self,
        entries: list[Entry],
        source: str,
        about: str | None,
        key: str | None,
        omissions: Omissions,
    ) -> None:
        """Take in one reply, which is `about` one subject or has records with a `key`."""
        self.turn += 1
        self.omissions[source, about, key] = omissions
        if key:
            self.listed[source, key] = {entry.about: entry for entry in entries}
        for entry in entries:
            self.asked[entry.about, source].update((n.casefold(), self.turn) for n in entry.asked)
            spellings = Counter(map(str.casefold, entry.fields))
            for field, (path, value) in entry.fields.items():
                # Letter case matters only if one reply has both `id` and `ID`.
                name = field.casefold() if spellings[field.casefold()] == 1 else field
                by_source, was = self.readings[entry.about].setdefault(name, {}), None
                if old := by_source.pop(source, None):
                    was = old.was if _meaning(old.value) == _meaning(value) else old.value
                by_source[source] = Reading(entry, self.turn, field, path, value, was)

    def facts(self, about: str | None, live: dict[str, float], now: datetime) -> Iterator[Fact]:
        max_age, tree_of = _max_ages(live), cache(field_tree)

        @cache
        def asked(subject: str, source: str) -> tuple[FieldTree, list[int]]:
            turns = self.asked[subject, source]
            return tree_of(tuple(turns)), list(turns.values())

        def is_withdrawn(entry: Entry, turn: int, paths: list[KeyPath]) -> bool:
            if entry.key and entry.about not in self.listed[entry.source, entry.key]:
                return True
            tree, turns = asked(entry.about, entry.source)
            return any(turns[n] > turn for path in paths for n in names_covering(path, tree))

        subjects = self.readings.values() if about is None else [self.readings.get(about, {})]
        for by_source in (by_source for fields in subjects for by_source in fields.values()):
            earlier: list[tuple[str, Any, Decimal | str]] = []
            for source, (entry, turn, field, path, value, was) in by_source.items():
                paths = [tuple(map(str.casefold, path + inner)) for inner in [(), *paths_in(value)]]
                age, meaning = (now - entry.time).total_seconds(), _meaning(value)
                yield {
                    "about": entry.about,
                    "field": field,
                    "value": value,
                    "was": was,
                    "source": source,
                    "time": entry.time,
                    "conflicts": {s: v for s, v, other in earlier if other != meaning},
                    "age": age,
                    "stale": age > min(map(max_age, paths)),
                    "withdrawn": is_withdrawn(entry, turn, paths),
                }
                earlier.append((source, value, meaning))

    def notices(self, about: str | None, lang: str) -> Iterator[str]:
        """Say what was left out of each source's latest replies."""
        by_source = defaultdict(list)
        for (source, subject, _), omissions in self.omissions.items():
            if about is None or subject in (about, None):
                by_source[source].append(omissions)
        for (source, _), entries in self.listed.items():  # the gaps in a reply of many records
            fields = dict.fromkeys(field for entry in entries.values() for field in entry.fields)
            shown = (entry for entry in entries.values() if about in (entry.about, None))
            gaps = [
                f"{e.about}.{field}" for e in shown for field in fields if field not in e.fields
            ]
            by_source[source].append(Omissions(valueless=gaps))
        for source, replies in by_source.items():
            notices = write_notices(merge_omissions(replies), lang)
            yield from (f"{notice} ({_written(source)})" for notice in notices)


def _max_ages(live: dict[str, float]) -> Callable[[KeyPath], float]:
    """Return a function that gives the age after which the value at a case-folded path is stale."""
    tree, ages = field_tree(map(str.casefold, live)), list(live.values())

    @cache
    def max_age(path: KeyPath) -> float:
        # A name may begin anywhere in the path, so `price` covers `fare.price`.
        covering = (n for start in range(len(path)) for n in names_covering(path[start:], tree))
        return min((ages[n] for n in covering), default=math.inf)

    return max_age


def _meaning(value: Any) -> Decimal | str:
    """Make a table's "520.00" and "TRUE" equal to an API's 520 and true. "007" is not 7."""
    text = _written(value)
    if NUMBER.fullmatch(text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text


# From facts to the rows of a table

LOG_COLUMNS = ["about", "field", "value", "source", "time", "status"]


def fact_row(fact: Fact, lang: str) -> dict[str, object]:
    value = fact["value"]
    if type(value) is list:  # it must stay one cell, because other rows' lists have other fields
        value = Verbatim(write([value], IN_LIST)[0])
    row = {
        "about": fact["about"],
        "field": Verbatim(fact["field"]),
        "value": value,
        "source": fact["source"],
        "time": f"{fact['time']:%Y-%m-%dT%H:%M:%SZ}",
        "status": "; ".join(_status(fact, lang)) or "-",  # nothing to report, which is no gap
    }
    return {name: cell for name, cell in row.items() if cell != ""}


def _status(fact: Fact, lang: str) -> Iterator[str]:
    if fact["stale"]:
        minutes, seconds = divmod(round(fact["age"]), 60)
        age = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        yield tr("STALE ({age} old); ask again", lang, age=age)
    if fact["withdrawn"]:
        yield tr("not in this source's latest reply", lang)
    if fact["was"] is not None:
        yield tr("updated from {value}", lang, value=_written(fact["was"]))
    for source, value in fact["conflicts"].items():
        earlier = {"source": _written(source), "value": _written(value)}
        yield tr("CONFLICTS with the earlier {value} from {source}", lang, **earlier)


def _written(value: Any) -> str:
    return write([value], (*IN_LIST, ";", " "))[0]  # unquoted words could look like a status
