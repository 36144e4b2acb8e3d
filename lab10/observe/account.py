"""The account of a run: how much came in, what each stage removed, and which names had no match."""

import json
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from lab10.i18n import tr
from lab10.observe.documents import Text
from lab10.observe.fields import nearest_name, paths_in, sample_paths
from lab10.observe.layout import dotted, escape
from lab10.observe.objects import is_stream, parsed, plain
from lab10.observe.values import BATCH, TOO_DEEP, Columns, Removed, depth_guard
from lab10.records import Record, new_record


class Sizes(TypedDict):
    """The number of characters after each stage."""

    raw: int
    whitelist: int
    denoise: int
    structure: int
    truncate: int


class Removal(TypedDict):
    stage: str
    field: str
    reason: str
    count: int


class Unmatched(TypedDict):
    field: str
    nearest: str | None


class Account(TypedDict):
    sizes: Sizes
    removed: list[Removal]
    unmatched: list[Unmatched]
    pages: int


class PipelineSettings(TypedDict):
    source: str  # the file's name, without its directory
    kind: str
    fields: list[str]
    max_chars: int
    page: int
    lang: str
    find: NotRequired[str]


class PipelineRecord(Record):
    settings: PipelineSettings
    text: str  # the page that was printed
    account: Account


@depth_guard()
def list_fields(raw: Any) -> list[str]:
    """List the names that can be asked for: the path of each field, or a document's headings.

    >>> list_fields({"items": [{"id": 1}, {"user": {"login": "a"}}]})
    ['items', 'items.id', 'items.user', 'items.user.login']
    """
    data = parsed(raw)
    if isinstance(data, Text):
        return [escape(section.title) for section in data.sections if section.level]
    return list(map(dotted, paths_in(data)))


def unmatched(data: Any, missing: Sequence[str]) -> list[Unmatched]:
    """Give each missing name the nearest name that exists."""
    if not missing:
        return []
    options = list_fields(data) if isinstance(data, Text) else [*map(dotted, sample_paths(data))]
    return [{"field": name, "nearest": nearest_name(name, options)} for name in missing]


def no_match(field: str, nearest: str | None) -> str:
    hint = tr("; the nearest name is {nearest}", nearest=nearest) if nearest else ""
    return tr("{field!r} matches nothing", field=field) + hint


@depth_guard()
def size_of(data: Any) -> int:
    """Count the characters of a text, or of data written as compact JSON."""
    if isinstance(data, Text):
        return len(data.joined())
    if isinstance(data, Columns):  # each batch has two brackets, where the whole has one comma
        batches = (data[start : start + BATCH] for start in range(0, len(data), BATCH))
        return 1 + sum(size_of(batch.records() or [{}] * len(batch)) - 1 for batch in batches)

    def as_json(value: Any) -> Any:
        if is_stream(value):  # measuring it would use it up
            return None
        return value.decode("latin-1") if type(value) is bytes else plain(value)

    compact = json.JSONEncoder(
        ensure_ascii=False, separators=(",", ":"), default=as_json, skipkeys=True
    )
    try:
        return 0 if data is None else len(compact.encode(data))
    except ValueError:  # the encoder found a circular reference
        raise ValueError(str(TOO_DEEP)) from None


def removals(removed: Removed) -> list[Removal]:
    rows: list[Removal] = [
        {
            "stage": "whitelist" if reason == "unnamed" else "denoise",
            "field": dotted(path),
            "reason": reason,
            "count": count,
        }
        for (path, reason), count in removed.items()
    ]
    return sorted(rows, key=lambda row: (row["stage"] == "denoise", row["field"], row["reason"]))


def pipeline_record(settings: PipelineSettings, text: str, account: Account) -> PipelineRecord:
    """Build the record for a run folder.

    A key can be private data, such as an e-mail address. So the record only counts the keys that
    the whitelist removed, and it suggests no nearest names.
    """
    rows = [row for row in account["removed"] if row["stage"] != "whitelist"]
    if count := sum(row["count"] for row in account["removed"] if row["stage"] == "whitelist"):
        rows.insert(0, {"stage": "whitelist", "field": "*", "reason": "unnamed", "count": count})
    missing: list[Unmatched] = [{**name, "nearest": None} for name in account["unmatched"]]
    return {
        **new_record("observation_pipeline", "observe_pipeline"),
        "settings": settings,
        "text": text,
        "account": {**account, "removed": rows, "unmatched": missing},
    }
