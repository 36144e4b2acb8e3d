"""Write a list of records as a table, even if the records are nested or have different keys."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, repeat
from types import NoneType
from typing import Any

from lab10.i18n import tr
from lab10.observe import layout
from lab10.observe.fields import ANY_KEY, FieldTree
from lab10.observe.layout import IN_LIST, IN_ROW, OPENERS, Block, Delimiters, Fields, Scope, Table
from lab10.observe.values import Columns, KeyPath, RowsKey, Values, depth_guard, joined

ITEM_COLUMN = "<item>"  # the column for a list's plain values, where its other items are records
KEY_COLUMN = "<key>"  # the column for the keys that `*` matched
MIN_NESTED_COLUMN = 5  # shorter lists at different depths often have one length by coincidence
TITLE_ROOM = 120  # for the values that all rows share; the title is repeated on every page
LABEL_ROOM = 40  # for the cell that says which record a long value belongs to
# With one of these in its first cell, a row looks like a field or a passage. "12:30" does not.
MISLEADING_START = re.compile(r":(?!(?<=\d\d:)\d\d)|\uff1a|>")


@dataclass(frozen=True, eq=False)
class Column:
    path: KeyPath
    cells: Sequence[str]  # one for each row
    inner_names: str = ""  # for a column of nested records, their fields: "(code, time)"

    def name_and_value(self, row: int, name: str) -> str:
        cell = self.cells[row]
        if not cell.startswith(OPENERS):
            cell = layout.write([cell], IN_LIST)[0]
        return f"{name}={cell}"

    def is_constant(self) -> bool:
        """Whether it repeats one value so often that the value is better written once."""
        first, count = self.cells[0], len(self.cells)
        is_worth_it = (len(first) + 1) * (count - 1) >= layout.MIN_SAVING
        return is_worth_it and self.cells.count(first) == count


def is_table(value: Any, node: FieldTree) -> bool:
    if type(value) is dict:
        return len(value) > 1 and node.is_keyed(value)
    if type(value) is list:
        types = set(map(type, value))
        return list in types or (dict in types and len(value) > 1)
    return type(value) is Columns


@depth_guard()
def zip_parallel_lists(value: Any, node: FieldTree) -> Any:
    """Replace a record's lists of one length with a list of rows, under a `RowsKey`.

    >>> zip_parallel_lists({"city": ["Oslo", "Rome"], "code": [1, 2]}, FieldTree((), []))
    [{'city': 'Oslo', 'code': 1}, {'city': 'Rome', 'code': 2}]
    """
    if type(value) is list and len(value) == 1:
        item = zip_parallel_lists(value[0], node)
        return item if type(item) is not type(value[0]) else [item]  # the record became a table
    if type(value) is not dict or node.is_keyed(value):
        return value
    tables: dict[str, Any] = {}
    for length in sorted({len(item) for item in value.values() if _is_column(item)}):
        others, columns = _split_columns(value, length)
        if len(columns) > 1:
            value, tables[RowsKey("\0" * (len(tables) + 1))] = others, _zip_columns(columns)
    if not value and len(tables) == 1:
        return tables.popitem()[1]
    return {
        key: zip_parallel_lists(item, node.child(key)) if type(item) in (dict, list) else item
        for key, item in value.items()
    } | tables


def _is_column(value: Any) -> bool:
    if type(value) is not list or len(value) < 2 or dict in map(type, value):
        return False
    # A square list of lists is the rows of a table, which its header equals in length by chance.
    return not all(type(item) is list and len(item) == len(value) for item in value)


def _split_columns(record: dict[str, Any], length: int) -> tuple[Any, dict[KeyPath, Values]]:
    """Return the record without its columns of `length` items, and those columns by path."""
    others, columns = {}, dict[KeyPath, Values]()
    for key, item in record.items():
        inner = item[0] if type(item) is list and len(item) == 1 else item
        if _is_column(item) and len(item) == length:
            columns[key,], item = item, {}
        elif type(inner) is dict and length >= MIN_NESTED_COLUMN:
            item, nested = _split_columns(inner, length)
            columns |= {(key, *path): cells for path, cells in nested.items()}
        if item != {}:
            others[key] = item
    return others, columns


def _zip_columns(columns: dict[KeyPath, Values]) -> list[dict[str, Any] | None]:
    rows: list[dict[str, Any]] = [{} for _ in next(iter(columns.values()))]
    for (*parents, key), cells in columns.items():
        for record, cell in zip(rows, cells, strict=True):
            if cell is not None:
                for parent in parents:
                    record = record.setdefault(parent, {})
                record[key] = cell
    return [row or None for row in rows]


def table_blocks(
    items: Values | dict[str, Any],
    path: KeyPath,
    scope: Scope,
    lay_out: Callable[[Any, Scope], list[Block]],
) -> Iterator[tuple[KeyPath, Table | Fields]]:
    """Yield a table, and then any long values that all its rows share, each with its path.

    `lay_out` writes a record field by field, when it is too wide to be a row.
    """
    rows, labels = _rows_with_values(items)
    if not rows:
        return
    if isinstance(items, dict):
        path, label_column = (*path, ANY_KEY), [KEY_COLUMN]
    else:  # show the positions if some records are empty, since those have no row
        label_column = ["#"] if len(rows) < len(items) else []
    columns = _columns(rows, path, scope, IN_ROW)
    parent = max(path, _common_parent(columns), key=len)
    varying = list(filterfalse(Column.is_constant, columns)) or columns[:1]
    names = _shorten_names(columns, parent, scope)
    shared, too_long = _shared_values(filterfalse(set(varying).__contains__, columns), names)
    summary = _summary(len(rows), len(items) - len(rows), shared, scope.lang)

    headings = [*label_column, *(names[column] for column in varying)]
    body = [_as_first_column(varying[0].cells), *(column.cells for column in varying[1:])]

    def cell_as_field(row: int, index: int) -> Fields:
        column = varying[index - len(label_column)]
        name = scope.of_record(path, labels[row]).name(column.path) + column.inner_names
        label = varying[0].name_and_value(row, names[varying[0]])  # it identifies the row
        if len(label) <= LABEL_ROOM and column is not varying[0]:
            name += f" ({label})"
        cell = column.cells[row]
        return Fields([(name, cell)])

    def row_as_blocks(row: int) -> list[Block]:
        record = dict(rows[row]) if isinstance(rows, Columns) else rows[row]
        record_scope = scope.of_record(path, labels[row])
        blocks = lay_out(record, record_scope)
        absent = (c.path[len(path) :] for c in varying if c.cells[row] == layout.GAP)
        if listed := ", ".join(map(layout.dotted, filter(None, absent))):
            blocks.append(Fields([(layout.GAP, listed)], record_scope.prefix))
        return layout.join_siblings(blocks)

    name_row = "" if headings == [ITEM_COLUMN] else "|".join(headings)
    header = f"{scope.name(parent)} ({summary}):\n{name_row}".strip()
    table = Table(header, body, labels, bool(label_column), cell_as_field, row_as_blocks)
    yield columns[0].path, table
    if too_long:
        each = scope.of_record(path, "each").name(parent)
        yield columns[0].path, Fields(too_long, each, shared_by_rows=True)


def _rows_with_values(items: Values | dict[str, Any]) -> tuple[Values, Sequence[object]]:
    """Return the records that are not empty, and their keys or their positions."""
    if isinstance(items, dict):
        keys = sorted((key for key in items if items[key] is not None), key=layout.key_order)
        return [items[key] for key in keys], list(map(layout.written_key, keys))
    if not isinstance(items, Columns):
        rows = [item for item in items if item is not None]
        if len(rows) < len(items):
            return rows, [number for number, item in enumerate(items, 1) if item is not None]
    elif all(None in cells for cells in items.cells.values()):
        by_row = enumerate(zip(*items.cells.values(), strict=True))
        filled = array("q", (index for index, row in by_row if row.count(None) < len(row)))
        return items.take(filled), array("q", (index + 1 for index in filled))
    return items, range(1, len(items) + 1)


def _summary(rows: int, empty: int, shared: list[str], lang: str) -> str:
    parts = [tr("{value} records", lang, value=rows) if rows > 1 else tr("1 record", lang)]
    if empty:
        parts.append(tr("{value} more empty", lang, value=empty))
    if shared:
        parts.append(tr("each with {value}", lang, value=", ".join(shared)))
    return ", ".join(parts)


def _shared_values(
    constant: Iterable[Column], names: dict[Column, str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the values that fit in a table's title, and the names and values of the others."""
    in_title, others, room = [], [], TITLE_ROOM
    for column in constant:
        if len(text := column.name_and_value(0, names[column])) <= room:
            in_title.append(text)
            room -= len(text)
        else:
            others.append((names[column], column.cells[0]))
    return in_title, others


def _as_first_column(cells: Sequence[str]) -> Sequence[str]:
    if not any(map(MISLEADING_START.search, joined(cells))):
        return cells
    return [
        layout.quote(cell)
        if not cell.startswith(OPENERS) and MISLEADING_START.search(cell)
        else cell
        for cell in cells
    ]


def _columns(values: Values, path: KeyPath, scope: Scope, delimiters: Delimiters) -> list[Column]:
    """Turn one value for each row into columns. None means that a row has no value."""
    if isinstance(values, Columns):
        parts = (_columns(v, (*path, key), scope, delimiters) for key, v in values.cells.items())
        return sorted(chain(*parts), key=lambda column: scope.sort_key(column.path))
    types = set(map(type, values))
    filled = types - {NoneType}
    if not filled:
        return []
    if dict in filled:
        records = values if types == {dict} else [v if type(v) is dict else {} for v in values]
        keys = set().union(*records)
        # If the records share few keys, a table would be mostly gaps. Each is then written {a=1}.
        if len(keys) * len(records) <= 20 * sum(map(len, records)) + 1000:
            others = [None if type(v) is dict else v for v in values] if len(filled) > 1 else []
            columns = _columns(others, path, scope, delimiters)
            for key in keys:
                cells = list(map(dict.get, records, repeat(key)))
                columns += _columns(cells, (*path, key), scope, delimiters)
            return sorted(columns, key=lambda column: scope.sort_key(column.path))
    elif filled == {list}:
        return _list_columns(values, path, scope, delimiters)
    legend = tr("(absent key = no value)", scope.lang) if dict in filled else ""
    return [Column(path, layout.write(values, delimiters), legend)]


def _list_columns(
    lists: Sequence[Values | None], path: KeyPath, scope: Scope, delimiters: Delimiters
) -> list[Column]:
    """Write a list in each row. Records read `[(BA, 248), (IB, 6827)]` under `legs(code, no)`."""
    items = list(chain.from_iterable(filter(None, lists)))
    one_each = len(items) == len(lists) - lists.count(None) and [] not in lists
    if one_each and set(map(type, items)) == {dict}:
        return _columns([each[0] if each else None for each in lists], path, scope, delimiters)
    inner = _columns(items, path, scope, IN_LIST) or [Column(path, [])]
    if len(inner) == 1:
        only = inner[0]
        return [Column(only.path, layout.bracketed(only.cells, lists), only.inner_names)]
    path = max(path, _common_parent(inner), key=len)
    names = ", ".join(_shorten_names(inner, path, scope).values())
    records = [f"({', '.join(row)})" for row in zip(*(c.cells for c in inner), strict=True)]
    return [Column(path, layout.bracketed(records, lists), f"({names})")]


def _shorten_names(columns: Sequence[Column], parent: KeyPath, scope: Scope) -> dict[Column, str]:
    """Name each column by the shortest suffix of its path that no other field has."""
    paths = {column: column.path[len(parent) :] for column in columns}
    counts = Counter(path[start:] for path in paths.values() for start in range(len(path)))
    names, absent = {}, "".join(f".{name}\n" for name in scope.absent)
    for column, path in paths.items():
        suffixes = (path[start:] for start in reversed(range(len(path))))
        free = (s for s in suffixes if counts[s] == 1 and f".{layout.dotted(s)}\n" not in absent)
        unique = next(free, path)
        names[column] = layout.dotted(unique) + column.inner_names or ITEM_COLUMN
    return names


def _common_parent(columns: Sequence[Column]) -> KeyPath:
    """Return the keys that every column's path begins with, so that they can be written once."""
    parents = [column.path[:-1] for column in columns]
    common = min(parents, key=len)
    while any(parent[: len(common)] != common for parent in parents):
        common = common[:-1]
    return common
