"""Field names, such as `user.name`: check them, find them in the data, and suggest the nearest."""

import difflib
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from typing import Any

from lab10 import validate
from lab10.i18n import Phrase
from lab10.limits import MAX_DEPTH
from lab10.observe.objects import is_stream, opened, plain
from lab10.observe.values import Columns, KeyPath, RowsKey, Verbatim, check_depth, is_blank, json_in

SHORT_NAME = Phrase("a name with at most {limit} dots", limit=MAX_DEPTH)
QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'  # a JSON string
ANY_KEY = Verbatim("*")  # in a path; a key that really is "*" is a plain string
ERROR_KEYS = frozenset(["error", "errors", "Error", "Errors", "error_message", "errorMessage"])
MANY_ROWS = 10
MIN_DENSITY = 0.6  # records are alike if they fill more than this fraction of a table's cells


@dataclass(frozen=True, eq=False)
class FieldTree:
    """The field names as a tree of keys. `user.name` and `user.age` share the node `user`."""

    path: KeyPath
    # For each name that reaches this node: its position in the list of names, and the rest of the
    # name. The rest is None if the name ends here.
    names: list[tuple[int, str | None]]

    @cached_property
    def is_named(self) -> bool:
        return any(rest is None for _, rest in self.names)

    @cached_property
    def rank(self) -> int:
        """The position of the first name that ends here, or else of the first that goes on."""
        return min((n for n, rest in self.names if rest is None or not self.is_named), default=0)

    @cached_property
    def _steps(self) -> list[tuple[str, int, str | None]]:
        names = ((position, name) for position, name in self.names if name is not None)
        return [
            (key, position, rest) for position, name in names for key, rest in _first_keys(name)
        ]

    @cached_property
    def any_key(self) -> "FieldTree | None":
        """The node for `*`, if a name has it here."""
        names = [(position, rest) for key, position, rest in self._steps if key is ANY_KEY]
        return FieldTree((*self.path, ANY_KEY), names) if names else None

    @cached_property
    def children(self) -> dict[Any, "FieldTree"]:
        """The node for each key that a name spells out."""
        nodes: dict[Any, FieldTree] = {}
        inherited = self.any_key.names if self.any_key else []
        for key, position, rest in self._steps:
            if key is not ANY_KEY:
                node = nodes.setdefault(key, FieldTree((*self.path, key), list(inherited)))
                node.names.append((position, rest))
        # A Python dict may have the key 2025 where the name says "2025".
        numbers = (key for key in nodes if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", key))
        return nodes | {int(key): nodes[key] for key in numbers}

    def child(self, key: Any) -> "FieldTree":
        if type(key) is RowsKey:
            return self
        return (key is not ANY_KEY and self.children.get(key)) or self.any_key or UNNAMED

    def follow_path(self, path: KeyPath) -> "FieldTree":
        return reduce(FieldTree.child, path, self)

    def matches(self, record: dict[Any, Any]) -> list[tuple[Any, "FieldTree"]]:
        """List the record's keys that a name reaches, each with its node."""
        keys = record if self.any_key else filter(record.__contains__, self.children)
        return [(key, self.child(key)) for key in keys]

    def has_wildcard_ids(self, record: dict[Any, Any]) -> bool:
        """Whether a name says that the record's keys are ids, as `users.*.name` does."""
        if self.any_key is None or self.any_key.is_named or self.is_named:
            return False
        return self.children.keys().isdisjoint(record)

    def is_keyed(self, record: dict[Any, Any]) -> bool:
        """Whether the record's keys are the ids of other records, by a name or by their shape."""
        if self.has_wildcard_ids(record):
            return True
        rows = record.values()
        if len(rows) < 2 or set(map(type, rows)) != {dict} or self.children.keys() & record.keys():
            return False
        # A few records that hold long lists are groups of tables, not rows.
        cells = (cell for row in rows for cell in row.values()) if len(rows) < MANY_ROWS else ()
        if any(type(cell) is list and len(cell) >= MANY_ROWS for cell in cells):
            return False
        return sum(map(len, rows)) > MIN_DENSITY * len(rows) * len(set().union(*rows))


UNNAMED = FieldTree((), [])  # the node for any key that no name mentions


def _first_keys(name: str) -> Iterator[tuple[str, str | None]]:
    """Yield each way to split a name into its first key and the rest. A key may contain dots.

    >>> list(_first_keys("a.b"))
    [('a', 'b'), ('a.b', None)]
    """
    # The pipeline prints unusual keys in quotes, and a user may copy them from there.
    if quoted := re.fullmatch(rf"({QUOTED})(?:\.(.*))?", name, re.DOTALL):
        yield json.loads(quoted[1]), quoted[2]
    for dot in re.finditer(r"\.", name):
        key = name[: dot.start()]
        yield ANY_KEY if key == "*" else key, name[dot.end() :]
    yield ANY_KEY if name == "*" else name, None


def field_names(schema_fields: Iterable[str] | None) -> list[str]:
    """Check a list of names. One bare string is refused, or each letter would be a name."""
    if schema_fields is None:
        return []
    many = isinstance(schema_fields, Iterable) and not isinstance(schema_fields, str | Mapping)
    validate.require(many, "schema_fields", 'a list of names, such as ["user_id"]', schema_fields)
    names = list(schema_fields)
    for name in names:
        valid = isinstance(name, str) and name != "" and name.count(".") <= MAX_DEPTH
        validate.require(valid, "Each field", SHORT_NAME, name)
    return sorted(names) if isinstance(schema_fields, Set) else list(dict.fromkeys(names))


def field_tree(names: Iterable[str]) -> FieldTree:
    return FieldTree((), list(enumerate(names)))


def nodes_along(path: KeyPath, tree: FieldTree) -> list[FieldTree]:
    """Return the node that each key of the path leads to."""
    return [tree := tree.child(key) for key in path]


def names_covering(path: KeyPath, tree: FieldTree) -> list[int]:
    """Return the positions of the names that ask for this path or for one of its parents."""
    return [n for node in nodes_along(path, tree) for n, rest in node.names if rest is None]


def rank(path: KeyPath, tree: FieldTree) -> int:
    """Return the position of the name that asked for this path."""
    nodes = [tree, *nodes_along(path, tree)]
    if nodes[-1] is not UNNAMED:
        return nodes[-1].rank
    return next((node.rank for node in reversed(nodes) if node.is_named), 0)


def is_present(value: Any, node: FieldTree) -> bool | None:
    """Whether a named field is in the data, with or without a value.

    None means that the data cannot show it, as when the list that would hold it is empty.
    """
    if node.is_named:
        return True
    value = value.cells if isinstance(value, Columns) else opened(value, node.children)
    if type(value) is list:
        answers = (is_present(item, node) for item in value)
    elif type(value) is not dict:
        return None if is_blank(value) else False
    elif matches := node.matches(value):
        answers = (is_present(value[key], child) for key, child in matches)
    else:  # most replies have an error only when something went wrong
        return False if ERROR_KEYS.isdisjoint(node.children) else None
    outcome = None
    for answer in answers:
        if answer:
            return True
        outcome = outcome if answer is None else False
    return outcome


def paths_in(data: Any) -> list[KeyPath]:
    """List the path of every field, parents included, in the order of first appearance."""
    found: dict[KeyPath, None] = {}

    def visit(value: Any, parent: KeyPath) -> None:
        check_depth(len(parent))
        for record in _records_in(value):
            for key, item in record.items():
                path = (*parent, str(key))
                found[path] = None
                if not isinstance(item, int | float):
                    visit(item, path)

    visit(data, ())
    return list(found)


def _records_in(value: Any, depth: int = 0) -> Iterator[dict[Any, Any]]:
    """Yield the value itself if it is a record, or else the records in its lists."""
    value = _looked_into(value)
    if type(value) is dict:
        yield value
    elif type(value) is list:
        check_depth(depth + 1)
        for item in value:
            yield from _records_in(item, depth + 1)


def _looked_into(value: Any) -> Any:
    if isinstance(value, Columns):
        return {name: cells[:SAMPLE_ITEMS] for name, cells in value.cells.items()}
    return json_in(value) if isinstance(value, str | bytes) else plain(value)


SAMPLE_ITEMS = 10  # of each list
SAMPLE_VALUES = 2000


def sample_paths(data: Any) -> list[KeyPath]:
    """List the paths near the top. This is quick and safe, even if the data contains itself."""
    queue: deque[tuple[KeyPath, Any]] = deque([((), data)])
    found: dict[KeyPath, None] = {}
    for _ in range(SAMPLE_VALUES):
        if not queue:
            break
        path, value = queue.popleft()
        found[path] = None
        value = None if is_stream(value) else _looked_into(value)
        if type(value) is dict:
            pairs = islice(value.items(), SAMPLE_VALUES // 10)
            queue += (((*path, str(key)), item) for key, item in pairs)
        elif type(value) is list:
            queue += ((path, item) for item in value[:SAMPLE_ITEMS])
    return list(found)[1:]


def nearest_name(name: str, options: Iterable[str]) -> str | None:
    """Guess which name was meant: one that only adds parents, or else the closest spelling."""
    folded, name = {option.casefold(): option for option in options}, name.casefold()
    longer = sorted((option for option in folded if f".{option}".endswith(f".{name}")), key=len)
    best = longer or difflib.get_close_matches(name, folded, n=1, cutoff=0)
    return folded[best[0]] if best else None
