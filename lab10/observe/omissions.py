"""Find what the text of a reply will lack, so that a notice can say so."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from lab10.observe.documents import Text
from lab10.observe.fields import (
    ANY_KEY,
    ERROR_KEYS,
    FieldTree,
    field_tree,
    is_present,
    names_covering,
    rank,
)
from lab10.observe.layout import dotted
from lab10.observe.objects import is_stream, plain
from lab10.observe.values import (
    PLAIN_TYPES,
    Columns,
    KeyPath,
    Removed,
    Values,
    depth_guard,
    extend_path,
    is_blank,
)

# The keys with which an API says that a list is one batch of many, and the records that hold them.
MORE_FLAGS = {
    *("has_more", "hasMore", "has_next", "hasNext", "has_next_page", "hasNextPage"),
    *("IsTruncated", "truncated"),
}
MORE_KEYS = MORE_FLAGS | {
    *("next", "next_cursor", "nextCursor", "next_page", "nextPage", "next_page_token"),
    *("nextPageToken", "next_token", "nextToken", "NextToken", "nextLink", "@odata.nextLink"),
    *("LastEvaluatedKey", "incomplete_results", "continue"),
}
PAGING_KEYS = {
    *("pageInfo", "page_info", "paging", "pagination", "links", "_links"),
    *("meta", "metadata", "response_metadata"),
}
SUCCESS_KEYS = {"success", "ok"}  # False reports an error
STATUS_KEYS = ERROR_KEYS | SUCCESS_KEYS | MORE_KEYS | PAGING_KEYS


@dataclass
class Omissions:
    errors: set[KeyPath] = field(default_factory=set)  # unnamed keys that report an error
    continuations: set[KeyPath] = field(default_factory=set)  # unnamed keys such as `has_more`
    unnamed: set[KeyPath] = field(default_factory=set)  # other keys that the reader must know of
    unmatched: list[str] = field(default_factory=list)  # names that match nothing
    valueless: list[str] = field(default_factory=list)  # fields that are null or blank throughout
    private_count: int = 0  # keys that were dropped because they start with "_"
    hidden_chars: int = 0  # the length of the text that a web page hides
    _visited: set[FieldTree] = field(default_factory=set)

    def check_record(self, record: dict[Any, Any], kept: dict[Any, Any], node: FieldTree) -> None:
        """Note the unnamed keys of `record` that change the meaning of its `kept` fields."""
        if node not in self._visited:  # the rows of a table share their keys
            self._visited.add(node)
            for position, key in enumerate(record, 1):
                # `column_names` renames a second `score`, in column 3, to `score_3`.
                if key not in kept and str(key).removesuffix(f"_{position}") in kept:
                    self.unnamed.add((*node.path, str(key)))
        if STATUS_KEYS.isdisjoint(record):
            return
        for key in (ERROR_KEYS | SUCCESS_KEYS).intersection(record).difference(node.children):
            is_error = record[key] is False if key in SUCCESS_KEYS else _is_set(record[key])
            if is_error and not _is_named((key,), node):
                self.errors.add((*node.path, key))
        if any(_holds_records(value, node.child(key)) for key, value in kept.items()):
            unnamed = (path for path in _find_continuations(record) if not _is_named(path, node))
            self.continuations.update((*node.path, *path) for path in unnamed)

    @depth_guard()
    def check_result(
        self, data: Any, selected: Any, cleaned: Any, names: list[str], removed: Removed
    ) -> None:
        """Note what `whitelist` did not find, and what `denoise` dropped."""
        if isinstance(selected, Text):
            sections, self.hidden_chars = selected.sections, selected.hidden_chars
            self.unmatched = [
                n for n in names if n != "*" and not any(s.has_name(n) for s in sections)
            ]
            return
        for name in (name for name in names if name != "*"):
            presence = is_present(selected, tree := field_tree([name]))
            if presence is False:
                self.unmatched.append(name)
            elif presence is None and is_present({} if cleaned is None else cleaned, tree) is False:
                self.valueless.append(name)  # its parent is null
        private = {path: n for (path, reason), n in removed.items() if reason == "private"}
        self.private_count, tree = sum(private.values()), field_tree(names)
        empty = {path for path, reason in removed if reason == "empty" and _is_named(path, tree)}
        empty -= {path[:end] for path in private for end in range(len(path))}
        if empty:
            self._add_valueless(empty.difference(_list_filled_paths([cleaned], (), tree)), tree)
        # An empty result can mean a failure, as in {"success": false, "items": []}.
        is_empty = type(selected) is dict and _is_empty_result(cleaned)
        if is_empty and type(reply := plain(data)) is dict:
            reported = {path[0] for path in self.errors if len(path) == 1}
            for key in reply.keys() - selected.keys() - ERROR_KEYS - reported:
                is_null = type(reply[key]) in PLAIN_TYPES and is_blank(reply[key])
                if not is_null and not str(key).startswith("_"):
                    self.unnamed.add((str(key),))

    @depth_guard()
    def check_matches(self, before: Any, after: Any, tree: FieldTree, path: KeyPath = ()) -> None:
        """Note the columns that have no value in any record that `find` kept."""
        if type(before) is list and len(before) == 1 and type(after) is dict:
            before = before[0]
        if type(before) is dict and type(after) is dict:
            if not tree.follow_path(path).is_keyed(before):
                for key, item in after.items():
                    self.check_matches(before[key], item, tree, extend_path(path, key))
                return
            before, after, path = list(before.values()), list(after.values()), (*path, ANY_KEY)
        if isinstance(after, list | Columns) and len(after) < len(before):
            all_paths, kept_paths = (
                set(_list_filled_paths([rows], path, tree.follow_path(path)))
                for rows in (before, after)
            )
            self._add_valueless(all_paths - kept_paths, tree)

    def _add_valueless(self, paths: set[KeyPath], tree: FieldTree) -> None:
        outermost = (path for path in paths if path[:-1] not in paths)
        ordered = sorted(outermost, key=lambda path: (rank(path, tree), path))
        self.valueless = [*self.valueless, *map(dotted, ordered)]  # a copy may share the old list


def merge_omissions(replies: Sequence[Omissions]) -> Omissions:
    def join_names(lists: Iterable[list[str]]) -> list[str]:
        return list(dict.fromkeys(name for names in lists for name in names))

    return Omissions(
        {path for reply in replies for path in reply.errors},
        {path for reply in replies for path in reply.continuations},
        {path for reply in replies for path in reply.unnamed},
        join_names(reply.unmatched for reply in replies),
        join_names(reply.valueless for reply in replies),
        sum(reply.private_count for reply in replies),
        sum(reply.hidden_chars for reply in replies),
    )


def _find_continuations(record: dict[Any, Any]) -> list[KeyPath]:
    """List the paths in `record` that announce another batch of records."""
    found: dict[KeyPath, Any] = {(key,): record[key] for key in MORE_KEYS.intersection(record)}
    for parent in PAGING_KEYS.intersection(record):
        if not is_stream(record[parent]) and type(inner := plain(record[parent])) is dict:
            found |= {(parent, key): inner[key] for key in MORE_KEYS.intersection(inner)}
            found |= {(parent, *path): True for path in _find_continuations(inner)}
    # Some APIs give a cursor with the last batch too, so a flag takes precedence.
    found = {path: value for path, value in found.items() if path[-1] in MORE_FLAGS} or found
    return [p for p, v in found.items() if type(v) is not list and not is_stream(v) and _is_set(v)]


def _holds_records(value: Any, node: FieldTree) -> bool:
    if type(value) is dict:
        return node.is_keyed(value) or any(
            _holds_records(v, node.child(k)) for k, v in value.items()
        )
    return isinstance(value, list | tuple)


def _is_named(path: KeyPath, node: FieldTree) -> bool:
    return bool(names_covering(path, node))


def _is_set(value: Any) -> bool:
    """Whether a status key reports anything. `"error": false` does not."""
    value = plain(value)
    return any(map(_is_set, value)) if type(value) is list else bool(value and not is_blank(value))


def _is_empty_result(cleaned: Any) -> bool:
    """Whether there is no value at all, or an empty list with nothing but zeros and False."""
    leaves = [cleaned]
    while any(type(leaf) is dict for leaf in leaves):
        leaves = [v for leaf in leaves for v in (leaf.values() if type(leaf) is dict else [leaf])]
    return cleaned is None or (not any(leaves) and [] in leaves)


def _list_filled_paths(values: Values, path: KeyPath, node: FieldTree) -> Iterator[KeyPath]:
    """Yield the path of each field in `values` that has a value in at least one record."""
    by_key: dict[str, list[Any]] = defaultdict(list)
    pending = list(values)
    for value in pending:
        if type(value) is list:
            pending += value
        elif type(value) is Columns:
            yield from ((*path, k) for k, c in value.cells.items() if c.count(None) < len(c))
        elif type(value) is dict:
            has_ids = node.any_key and node.has_wildcard_ids(value)
            for key, item in value.items():
                if item is not None:
                    by_key[ANY_KEY if has_ids else key].append(item)
    for key, items in by_key.items():
        yield (*path, key)
        if not {dict, list}.isdisjoint(map(type, items)):
            yield from _list_filled_paths(items, (*path, key), node.child(key))
