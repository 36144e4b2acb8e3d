"""`find`: keep the records or lines that contain a text, in any letter case."""

import re
import unicodedata
from array import array
from dataclasses import dataclass, replace
from typing import Any

from lab10.observe.documents import Section, Text
from lab10.observe.fields import FieldTree
from lab10.observe.values import Columns, RowsKey, Verbatim, depth_guard

MANY_KEYS = 10  # a dict with so many values of one type is a collection, not one record

INVISIBLE = "[\xad\u200b\u2060\ufeff]"  # a soft hyphen, or a zero-width character
LINE_WRAP = r"[^\S\n]*+\n[^\S\n]*+"
HYPHENATION = rf"(?<!\d)[-\xad\u2010]{LINE_WRAP}"
WRAPS_WITHOUT_SPACE = re.compile("[-\u2e80-\u9fff\uff00-\uffef]")  # a hyphen, Chinese, Japanese


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _compile_pattern(find: str) -> re.Pattern[str]:
    """Match `find` in normalized text, however that text is spaced, wrapped or hyphenated."""
    tokens = re.findall(r"\s+|.", _normalize_text(re.sub(INVISIBLE, "", find) or find))
    pattern = ""
    for index, token in enumerate(tokens):
        if index:
            wrap = f"|{LINE_WRAP}" if WRAPS_WITHOUT_SPACE.search(tokens[index - 1] + token) else ""
            pattern += f"(?:{HYPHENATION}|{INVISIBLE}{wrap})*"
        space = rf"(?:{LINE_WRAP}|[^\S\n]++)" if 0 < index < len(tokens) - 1 else r"[^\S\n]"
        pattern += space if token.isspace() else re.escape(token)
    return re.compile(pattern)


@dataclass
class Matches:
    """Filters cleaned data, and counts what it looked at and what it kept."""

    pattern: re.Pattern[str]
    records: int = 0
    records_kept: int = 0
    lines: int = 0
    lines_kept: int = 0

    def is_in(self, value: Any, node: FieldTree) -> bool:
        """Search a record's values. A key is searched only if it is data, which `*` matched."""
        if type(value) is dict:
            if node.any_key and node.path and any(self.is_in(key, node) for key in value):
                return True
            return any(self.is_in(item, node.child(key)) for key, item in value.items())
        if type(value) is list:
            return any(self.is_in(item, node) for item in value)
        is_data = value is not None and type(value) is not Verbatim
        return is_data and bool(self.pattern.search(_normalize_text(str(value))))

    def count_records(self, kept: Any, records: Any) -> Any:
        self.records += len(records)
        self.records_kept += len(kept)
        return kept or None

    def keep(self, value: Any, node: FieldTree) -> Any:
        """Filter the outermost lists and texts. The fields around them stay."""
        if isinstance(value, Columns):
            nodes = list(map(node.child, value.cells))
            rows = enumerate(zip(*value.cells.values(), strict=True))
            found = array("q", (i for i, row in rows if any(map(self.is_in, row, nodes))))
            table = value.take(found)
            return self.count_records(table if len(table) > 1 else table.records(), value)
        if type(value) is list and len(value) == 1 and _wraps_records(value[0]):
            return self.keep(value[0], node)
        if type(value) is list and value:
            return self.count_records([item for item in value if self.is_in(item, node)], value)
        if type(value) is dict and _is_collection(value, node):
            pairs = value.items()
            kept = {key: item for key, item in pairs if self.is_in([key, item], node.child(key))}
            return self.count_records(kept, value)
        if type(value) is dict:
            return {key: self.keep(item, node.child(key)) for key, item in value.items()}
        if type(value) is str and "\n" in value:
            return "\n".join(self.keep_text(Section(value))) or None
        return value

    def keep_text(self, section: Section) -> list[str]:
        """Return the lines that a match overlaps, in batches. A table row brings its header."""
        batches, headers = [], section.table_headers or {}
        # Header indexes refer to the whole section, so a section with tables is one batch.
        for lines in [section.text.split("\n")] if headers else section.line_batches():
            text, index, position = _normalize_text("\n".join(lines)), 0, 0
            indexes: set[int] = set()
            for match in self.pattern.finditer(text):
                index += text.count("\n", position, position := match.start())
                indexes.update(range(index, index + match[0].count("\n") + 1))
            indexes = {index for index in indexes if lines[index].strip()}
            self.lines += sum(map(bool, map(str.strip, lines)))
            self.lines_kept += len(indexes)
            indexes.update(*(headers[index] for index in indexes & headers.keys()))
            batches.append("\n".join(lines[index] for index in sorted(indexes)))
        return list(filter(None, batches))


@depth_guard()
def matching(cleaned: Any, tree: FieldTree, find: str) -> tuple[Any, Matches]:
    matches = Matches(_compile_pattern(find))
    if isinstance(cleaned, Text):
        kept = (
            Section(text) for section in cleaned.sections for text in matches.keep_text(section)
        )
        return replace(cleaned, sections=tuple(kept), outline=False), matches
    data = matches.keep(cleaned, tree)
    # The reply is one record if it has nothing to filter, or only its other fields match.
    is_flat = type(cleaned) is dict and not _wraps_records(cleaned)
    matches_elsewhere = is_flat and not (matches.records_kept or matches.lines_kept)
    has_nothing_to_filter = cleaned and not matches.records and not matches.lines
    if has_nothing_to_filter or (matches_elsewhere and matches.is_in(data, tree)):
        is_found = matches.is_in(cleaned, tree)
        return cleaned if is_found else None, replace(
            matches, records=1, records_kept=int(is_found)
        )
    return data, matches


def _wraps_records(record: Any) -> bool:
    lists = (v for v in record.values() if type(v) is list) if type(record) is dict else ()
    return any(len(items) > 1 and dict in map(type, items) for items in lists)


def _is_collection(record: dict[str, Any], node: FieldTree) -> bool:
    if RowsKey in map(type, record):  # its rows are the collection
        return False
    if node.is_keyed(record) or (node.any_key and node.path):
        return True
    is_uniform = len(record) >= MANY_KEYS and len(set(map(type, record.values()))) == 1
    return (is_uniform or len(record) >= 10 * MANY_KEYS) and node.children.keys().isdisjoint(record)
