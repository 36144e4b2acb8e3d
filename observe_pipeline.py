"""Turn a tool's raw reply into short, honest text for a language model.

The reply goes through four stages:

1. `whitelist` keeps only the fields that you name.
2. `denoise` drops empty values, and shortens what a model cannot read.
3. `structure` writes fields as lines, and lists of records as tables.
4. `truncate` keeps to a budget, and says what it left out.

One rule holds throughout: what was asked for is in the text unchanged, or the text says that it is
not.

The lesson is these four functions, and `observe_pipeline`, which runs them in order.
"""

__lazy_modules__ = ["lab10.observe.wrapper"]

import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from lab10 import validate
from lab10.i18n import LANGUAGES, errors_follow_lang, msgid, tr
from lab10.limits import MAX_PARTS
from lab10.observe import cleanup, log, paging
from lab10.observe.account import Account, list_fields, removals, size_of, unmatched
from lab10.observe.cleanup import TraversalContext, clean_text
from lab10.observe.documents import Text, read_document, read_output
from lab10.observe.fields import ANY_KEY, UNNAMED, FieldTree, field_names, field_tree
from lab10.observe.html import read_html
from lab10.observe.layout import (
    Block,
    Layout,
    Scope,
    field_line,
    is_worth_a_header,
    join_siblings,
    text_blocks,
    with_versions_in_order,
)
from lab10.observe.model_trial import model_trial
from lab10.observe.notices import UnmatchedFieldWarning, found_notice, warn_unmatched, write_notices
from lab10.observe.objects import opened, parsed, read_rows, read_without_fields, with_text_keys
from lab10.observe.omissions import Omissions
from lab10.observe.pdf import read_pdf
from lab10.observe.readers import read_file, read_table
from lab10.observe.search import matching
from lab10.observe.tables import is_table, table_blocks, zip_parallel_lists
from lab10.observe.values import (
    SCALAR_TYPES,
    Columns,
    KeyPath,
    Removed,
    check_depth,
    depth_guard,
    extend_path,
    is_blank,
    json_in,
)
from lab10.observe.wrapper import Paginate, wrap_tool
from lab10.runtime import garbage_collector_paused

# Stage 1: keep only what is named


@depth_guard()
def whitelist(
    raw: Any,
    schema_fields: Iterable[str] | None,
    removed: Removed | None = None,
    omissions: Omissions | None = None,
) -> Any:
    """Keep only the named fields, each with all its children. A document's fields are its sections.

    >>> whitelist({"user": {"name": "A", "ssn": "1"}, "debug": True}, ["user.name"])
    {'user': {'name': 'A'}}

    If `removed` is given, it counts the keys that are dropped. `omissions` notes those that a
    notice must mention, such as `error` and `has_more`.
    """

    # `node` is the part of the names that is left to follow, such as `name` inside `user`.
    def pick(value: Any, node: FieldTree, list_depth: int = 0, rows: int = 1) -> Any:
        if type(value) is not dict and type(value) is not list:
            value = opened(value, node.children)  # an object or a JSON string becomes a dict
        if type(value) is dict:
            # Copy what is named. Deleting what is secret would let a new secret through.
            kept = {}
            for key, child in node.matches(value) if node.any_key else node.children.items():
                if key in value:
                    kept[key] = value[key] if child.is_named else pick(value[key], child)
            if omissions is not None:
                omissions.check_record(value, kept, node)
            if removed is not None:
                for key in value.keys() - kept.keys():
                    removed[(*node.path, str(key)), "unnamed"] += rows
            return None if node.any_key and not value else kept
        if type(value) is list:  # `offers.price` means the price of every offer
            check_depth(list_depth)
            return [pick(item, node, list_depth + 1) for item in value]
        if removed is not None and value is not None:
            removed[node.path, "unnamed"] += 1
        # The name asked for something inside this value, not for the value itself.
        return None if is_blank(value) else {}

    data, names = parsed(raw), field_names(schema_fields)
    if isinstance(data, Text):
        selected, others = data.select(names)
        if removed is not None:
            removed.update(((section.title,), "unnamed") for section in others)
        return selected
    if not names:
        return read_without_fields(data)
    if "*" in names:
        return data
    tree = field_tree(names)
    if isinstance(data, Columns):  # a very large table, stored as one record of columns
        return replace(data, cells=pick(data.cells, tree, rows=len(data)))
    readable = opened(data, tree.children)
    if isinstance(readable, str) and not isinstance(data, str):
        raise ValueError(
            tr("Cannot read fields from an object of type {kind}", kind=type(data).__name__)
        )
    return pick(readable, tree)


# Stage 2: drop or shorten the noise

LEVELS_SHOWN = 3  # below a named field


@errors_follow_lang
@depth_guard()
def denoise(
    selected: Any,
    schema_fields: Iterable[str] | None,
    lang: str = "en",
    removed: Removed | None = None,
) -> Any:
    """Drop empty values and private keys. Shorten deep nesting, terminal codes and binary data.

    >>> denoise({"seats": 0, "price": None, "crew": {"_id": 7}}, ["seats", "price", "crew"])
    {'seats': 0}
    """

    # Each of these functions returns None if its value is to be dropped.
    def clean_value(value: Any, context: TraversalContext) -> Any:
        kind = type(value)
        if kind is str:
            return clean_text(value, context) or None
        if kind is float and math.isnan(value):
            return None
        if kind in SCALAR_TYPES:
            return value  # 0 and False are answers, so they stay
        if kind is not dict and kind is not list:  # bytes or an object
            return clean_value(cleanup.convert_value(value, context), context)
        is_too_deep = context.level >= LEVELS_SHOWN and (kind is dict or context.in_list)
        if is_too_deep and not (context.node.children or context.node.any_key):
            return cleanup.summarize(value, context)
        if kind is dict:
            return clean_record(with_text_keys(value), context)
        return clean_list(value, context, clean_value)

    def clean_record(record: dict[str, Any], context: TraversalContext) -> Any:
        if context.node.has_wildcard_ids(record):  # `users.*.name` treats `users` as a list
            context = context.enter_field(ANY_KEY)
            values = [cleanup.convert_value(value, context) for value in record.values()]
            items = clean_list(values, context, clean_field)
            return dict(zip(record, items, strict=True)) if items else None
        kept = {}
        for key, value in record.items():
            if (cleaned := clean_field(value, context.enter_field(key))) is not None:
                kept[key] = cleaned
        return kept or None

    def clean_field(value: Any, context: TraversalContext) -> Any:
        if context.node is UNNAMED and context.key.startswith("_"):
            context.count_removed("private", value is not None)
            return None
        cleaned = clean_value(value, context)
        if cleaned is None:
            context.count_removed("empty")
        return cleaned

    def clean_list(items: list[Any], context: TraversalContext, clean: Callable[..., Any]) -> Any:
        # A dropped item leaves a gap, so that `temperatures[2]` still goes with `times[2]`.
        cleaned = [None if item is None else clean(item, context.item_context) for item in items]
        gap_count = cleaned.count(None)
        context.count_removed("gap", gap_count)
        return None if 0 < gap_count == len(items) else cleaned  # [] is an answer, so it stays

    tree = field_tree(field_names(schema_fields))
    root = TraversalContext(tree, lang, Counter() if removed is None else removed)
    if isinstance(selected, Text):
        return selected.map_text(lambda text: clean_text(text, root, selected.is_output))
    if isinstance(selected, Columns):
        return selected.map_cells(lambda key, cell: clean_field(cell, root.enter_field(key)))
    return clean_value(selected, root)


# Stage 3: write it as text


@errors_follow_lang
@depth_guard()
def structure(
    cleaned: Any,
    schema_fields: Iterable[str] | None,
    lang: str = "en",
    notices: Sequence[str] = (),
    absent: Sequence[str] = (),
) -> Layout:
    """Write a line for each field and a table for each list of records, in the order named.

    >>> print(structure({"n": 2, "items": [{"id": 1, "tag": "new"}, {"id": 2}]}, ["n", "items"]))
    n: 2
    items (2 records):
    id|tag
    1|new
    2|<missing>
    """

    # The text is never blank, because a model could take a blank for an answer.
    names = field_names(schema_fields)
    if isinstance(cleaned, Text):
        blocks = text_blocks(cleaned)
        if names and not cleaned.sections:
            if_empty = tr("[Empty: no requested section was found]", lang)
        else:
            if_empty = tr("[Empty: there was no text]", lang)
    elif cleaned == []:
        blocks, if_empty = [], tr("[Empty: there are 0 records]", lang)
    else:
        tree = field_tree(names)
        blocks = lay_out(zip_parallel_lists(cleaned, tree), Scope(tree, lang, absent=absent))
        if_empty = tr("[Empty: no requested field had a value]", lang)
    return Layout(blocks, notices if blocks or notices else [if_empty])


def lay_out(data: Any, scope: Scope) -> list[Block]:
    """Return a block of text for each table and each plain value in `data`."""

    def walk(
        value: Any, path: KeyPath, parent: KeyPath, record_size: int
    ) -> Iterator[tuple[KeyPath, Block]]:
        value = with_versions_in_order(value) if type(value) is dict else value
        if is_table(value, scope.tree.follow_path(path)):
            for block_path, block in table_blocks(value, path, scope, lay_out):
                yield block_path, replace(block, record_size=record_size)
        elif type(value) is dict:
            if is_worth_a_header(path[len(parent) :], len(value)):
                parent = path
            # `truncate` puts the fields of small records on the first pages.
            record_size = max(record_size, len(value)) if path else 1
            for key, item in value.items():
                yield from walk(item, extend_path(path, key), parent, record_size)
        elif type(value) is list and len(value) == 1 and type(value[0]) is dict:
            yield from walk(value[0], path, parent, record_size)  # one record needs no table
        elif value is not None:
            yield path, field_line(value, path, parent, scope, record_size)

    found = list(islice(walk(data, scope.path, scope.path, 1), MAX_PARTS + 1))
    if len(found) > MAX_PARTS:
        message = msgid("There are over {limit:,} fields; name fewer, as in users.*.name")
        raise ValueError(tr(message, limit=MAX_PARTS))
    found.sort(key=lambda pair: scope.sort_key(pair[0]))
    return join_siblings(block for _, block in found)


# Stage 4: keep to the budget

NOTICE_ROOM = 40  # enough for a notice that stands alone, such as "[Empty: ...]"
LINE_ROOM = 16  # the least text that a page must hold beside its notice
LAST_PAGE = 999_999  # the notice keeps room for six digits


@errors_follow_lang
def truncate(layout: Layout, max_chars: int = 1500, page: int = 1, lang: str = "en") -> str:
    """Return one page of the text. It has at most `max_chars` characters, its notice included."""
    page = validate.whole("page", page, 1, LAST_PAGE)
    number = 0
    for number, text in enumerate(all_pages(layout, max_chars, lang), 1):
        if number == page:
            return text
    return tr("[No such page: the last is {pages}]", lang, pages=number)


def all_pages(layout: Layout, max_chars: int, lang: str, link: str = "page={}") -> Iterator[str]:
    """Yield the whole text if it fits. If not, yield pages that each say that they are cut."""
    max_chars = validate.whole("max_chars", max_chars, 0, sys.maxsize)
    require_room(max_chars, NOTICE_ROOM)
    if layout.size <= max_chars:
        yield str(layout)
        return

    def notice(count: paging.Count, next_page: int | None) -> str:
        then = tr("Next: {link}", lang, link=link.format(next_page))
        then = then if next_page else tr("Last page", lang)
        values = {"shown": count.text(lang), "length": layout.size, "next": then}
        return tr("[Cut: {shown}{length} chars in all. {next}]", lang, **values)

    # The notice counts against the budget, so first set aside room for the longest one.
    reserved = len(notice(paging.count_for(layout, max_chars // 2), LAST_PAGE))
    require_room(max_chars, reserved + LINE_ROOM)
    room = max_chars - reserved
    filled = paging.fill_pages(layout, room, lang)
    if layout.passage and layout.passage.outline and layout.size > 2 * max_chars:
        filled = paging.with_outline(layout.passage, filled, room, lang)
    page, number = next(filled), 1
    for following in filled:
        yield page.text + notice(page.contents, next_page=number + 1)
        page, number = following, number + 1
    yield page.text + notice(page.contents, next_page=None)


def require_room(max_chars: int, needed: int) -> None:
    if max_chars < needed:
        message = msgid("max_chars={max_chars} is too small for a notice; use at least {needed}")
        raise ValueError(tr(message, max_chars=max_chars, needed=needed))


# The four stages in order


class Stages(NamedTuple):
    """What the first three stages made of a reply."""

    data: Any
    selected: Any
    cleaned: Any
    omissions: Omissions
    layout: Layout


def select_and_clean(
    data: Any, fields: list[str], lang: str, removed: Removed | None = None
) -> tuple[Any, Any, Omissions]:
    """Run stages 1 and 2, and note what the text will have to say is not there."""
    omissions = Omissions()
    selected = whitelist(data, fields, removed, omissions)
    removed = Removed() if removed is None else removed
    cleaned = denoise(selected, fields, lang, removed)
    omissions.check_result(data, selected, cleaned, fields, removed)
    return selected, cleaned, omissions


@garbage_collector_paused()
def first_stages(
    raw: Any,
    schema_fields: Iterable[str] | None,
    find: str | None,
    lang: str,
    removed: Removed | None = None,
) -> Stages:
    fields, lang = field_names(schema_fields), validate.choice("lang", lang, LANGUAGES)
    validate.require(find is None or isinstance(find, str), "find", "text", find)
    data = parsed(raw)
    selected, cleaned, omissions = select_and_clean(data, fields, lang, removed)
    layout = structure_matches(cleaned, omissions, fields, find, lang)
    return Stages(data, selected, cleaned, omissions, layout)


def structure_matches(
    cleaned: Any, omissions: Omissions, fields: list[str], find: str | None, lang: str
) -> Layout:
    """Run stage 3 on what matches `find`, and add the notices."""
    shown, omissions, search_notices = cleaned, replace(omissions), []
    if find:  # after the whitelist, so that a search cannot reveal what an unnamed field holds
        tree = field_tree(fields)
        rows = zip_parallel_lists(cleaned, tree)
        shown, matches = matching(rows, tree, find)
        omissions.check_matches(rows, shown, tree)
        search_notices = [found_notice(matches, find, lang)]
    notices = write_notices(omissions, lang) + search_notices
    return structure(shown, fields, lang, notices, omissions.unmatched + omissions.valueless)


@errors_follow_lang
def observe_pipeline(
    raw: Any,
    schema_fields: Iterable[str] | None = None,
    max_chars: int = 1500,
    *,
    page: int = 1,
    find: str | None = None,
    lang: str = "en",
) -> str:
    """Return the named fields of `raw` as text of at most `max_chars` characters."""
    with garbage_collector_paused():
        stages = first_stages(raw, schema_fields, find, lang)
        text = truncate(stages.layout, max_chars, page, lang)
        warn_unmatched(stages.omissions, stages.data, stacklevel=3)
        del stages  # or the garbage collector would search it all as soon as it starts again
    return text


# The lesson ends here. The rest are other ways to call the same stages.


@errors_follow_lang
def pages(
    raw: Any,
    schema_fields: Iterable[str] | None = None,
    max_chars: int = 1500,
    *,
    find: str | None = None,
    lang: str = "en",
) -> Iterator[str]:
    """Yield every page. The reply is read once, however many pages there are."""
    stages = first_stages(raw, schema_fields, find, lang)
    warn_unmatched(stages.omissions, stages.data, stacklevel=3)
    return all_pages(stages.layout, max_chars, lang)


@errors_follow_lang
@garbage_collector_paused()
def observe_with_account(
    raw: Any,
    schema_fields: Iterable[str] | None = None,
    max_chars: int = 1500,
    *,
    page: int = 1,
    find: str | None = None,
    lang: str = "en",
) -> tuple[str, Account]:
    """Return the same text, and an account of each stage. The account holds names, never values."""
    removed = Removed()
    stages = first_stages(raw, schema_fields, find, lang, removed)
    text = truncate(stages.layout, max_chars, page, lang)
    return text, {
        "sizes": {
            "raw": size_of(stages.data),
            "whitelist": size_of(stages.selected),
            "denoise": size_of(stages.cleaned),
            "structure": stages.layout.size,
            "truncate": len(text),
        },
        "removed": removals(removed),
        "unmatched": unmatched(stages.data, stages.omissions.unmatched),
        "pages": sum(1 for _ in all_pages(stages.layout, max_chars, lang)),
    }


TOOL_ROOM = 150  # enough for any notice, so that a tool cannot fail later for want of room


@errors_follow_lang
def observed(
    schema_fields: Iterable[str] | None = None, max_chars: int = 1500, *, lang: str = "en"
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Wrap a tool, so that it returns the pipeline's text and takes `continue_from` and `find`.

    >>> @observed(["price"])
    ... def quote(flight):
    ...     return {"price": 500, "api_key": "secret"}
    >>> quote("CA1")
    'price: 500'
    """
    fields, lang = field_names(schema_fields), validate.choice("lang", lang, LANGUAGES)
    require_room(validate.whole("max_chars", max_chars, 0, sys.maxsize), TOOL_ROOM)

    def read_reply(reply: Any) -> tuple[Paginate, Callable[[], int]]:
        is_prose = isinstance(reply, str) and (not fields or json_in(reply) is reply)
        data = read_document(reply) if is_prose and fields in ([], ["*"]) else parsed(reply)
        _, cleaned, omissions = select_and_clean(data, fields, lang)
        warn_unmatched(omissions, data, stacklevel=5)

        def paginate_reply(find: str, link: str) -> Iterator[str]:
            layout = structure_matches(cleaned, omissions, fields, find, lang)
            return all_pages(layout, max_chars, lang, link)

        return paginate_reply, lambda: size_of(cleaned)

    return lambda tool: wrap_tool(tool, read_reply, lang)


class ObservationLog:
    """A log that knows where each value came from, how old it is, and what contradicts it.

    `live` names the fields that go stale, each with its greatest age in seconds or as a timedelta.
    """

    def __init__(
        self,
        live: Mapping[str, float | timedelta] | None = None,
        clock: Callable[[], float | datetime] = time.time,
    ) -> None:
        self.live = log.ages_in_seconds(live)
        self.clock = clock
        self.entries: list[log.Entry] = []
        self._latest = log.Latest()

    def add(
        self,
        raw: Any,
        schema_fields: Iterable[str] | None,
        *,
        source: str,
        about: str | None = None,
        key: str | None = None,
    ) -> None:
        """Log a reply `about` one subject, or records whose field `key` names their subjects."""
        if (about is None) == (key is None):
            raise ValueError(tr("Say what was observed: give either about= or key="))
        names, now = field_names(schema_fields), log.in_utc(self.clock())
        data, source, about = parsed(raw), str(source), None if about is None else str(about)
        _, cleaned, omissions = select_and_clean(data, [*names, key] if key else names, "en")
        if key:
            subjects = log.fields_by_key(cleaned, names, key)
        else:
            subjects = {str(about): log.fields_of(cleaned, names)}
        warn_unmatched(omissions, data, stacklevel=2)
        entries = [log.Entry(name, source, now, names, subjects[name], key) for name in subjects]
        self.entries += entries
        self._latest.add(entries, source, about, key, omissions)

    def facts(self, about: str | None = None) -> list[log.Fact]:
        """List each source's latest value of each field. The log never decides between sources."""
        about = None if about is None else str(about)
        return list(self._latest.facts(about, self.live, log.in_utc(self.clock())))

    @errors_follow_lang
    def text(
        self, about: str | None = None, max_chars: int = 1500, *, page: int = 1, lang: str = "en"
    ) -> str:
        """Write the facts for an agent, with a budget and pages like any other reply."""
        validate.choice("lang", lang, LANGUAGES)
        rows = [log.fact_row(fact, lang) for fact in self.facts(about)]
        if all(row["status"] == "-" for row in rows):
            rows = [row | {"status": None} for row in rows]
        notices = list(self._latest.notices(None if about is None else str(about), lang))
        return truncate(structure(rows, log.LOG_COLUMNS, lang, notices), max_chars, page, lang)


def main(argv: Sequence[str] | None = None) -> None:
    from lab10.cli.pipeline import run_command

    run_command(argv)


__all__ = [
    "ObservationLog",
    "UnmatchedFieldWarning",
    "denoise",
    "list_fields",
    "model_trial",
    "observe_pipeline",
    "observe_with_account",
    "observed",
    "pages",
    "read_document",
    "read_file",
    "read_html",
    "read_output",
    "read_pdf",
    "read_rows",
    "read_table",
    "structure",
    "truncate",
    "whitelist",
]

if __name__ == "__main__":
    # lab10.cli.pipeline imports this script, which would otherwise execute a second time.
    sys.modules["observe_pipeline"] = sys.modules["__main__"]
    main()
