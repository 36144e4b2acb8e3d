"""The blocks that `structure` makes, and how keys and values are written in them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, islice
from operator import ne
from typing import Any

from lab10.i18n import tr
from lab10.observe.documents import Heading, Text
from lab10.observe.fields import ANY_KEY, FieldTree, rank
from lab10.observe.objects import in_order
from lab10.observe.values import KeyPath, OrderedKey, Values, Verbatim, joined

LINE_END = "¶"  # follows the trailing whitespace of a line in a passage, to make it visible
MIN_SAVING = 40  # a repeated path or value is written only once if that saves this many characters


@dataclass(frozen=True)
class Fields:
    """`name: value` lines. If they share a `parent`, it is written once, above them."""

    pairs: Sequence[tuple[str, str]]
    parent: str = ""
    shared_by_rows: bool = False  # such values must not push a table's rows off the page
    record_size: int = 1  # the number of keys in the largest record that holds it

    @property
    def size(self) -> int:
        return len(str(self))

    @property
    def header(self) -> str:
        return f"{self.parent}:" if self.parent else ""

    def line(self, name: str, value: str) -> str:
        return f" {name}: {value}" if self.parent else f"{name}: {value}"

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.header, *(self.line(*pair) for pair in self.pairs)]))


@dataclass(frozen=True)
class Table:
    header: str  # its title and column names
    columns: Sequence[Sequence[str]]
    labels: Sequence[object]  # each row's position in its list, from 1, or its key
    shows_labels: bool  # as its first column
    # Other ways to write a row, for a page that is too small for it:
    cell_as_field: Callable[[int, int], Fields]  # from row and column, as `items#3.body: ...`
    row_as_blocks: Callable[[int], Sequence["Block"]]
    record_size: int = 1

    def all_columns(self) -> list[Iterable[str]]:
        return [map(str, self.labels), *self.columns] if self.shows_labels else [*self.columns]

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.all_columns(), strict=True)

    @cached_property
    def size(self) -> int:
        cells = (sum(map(len, column)) + len(self.labels) for column in self.all_columns())
        return len(self.header) + sum(cells)

    def __str__(self) -> str:
        return "\n".join([self.header, *map("|".join, self.rows())])


@dataclass(frozen=True)
class Passage:
    """The lines of a text source. Each starts with ">", so it cannot be mistaken for a notice."""

    batches: Sequence[str]  # of whole lines; a string for each line would take too much memory
    line_count: int
    headings: Sequence[Heading]
    outline: bool
    end_first: bool

    def lines(self) -> Iterator[str]:
        """Yield the lines in the order in which they fill pages."""
        step = -1 if self.end_first else 1
        return (line for batch in self.batches[::step] for line in batch.split("\n")[::step])

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.batches)) + len(self.batches) - 1

    def __str__(self) -> str:
        return "\n".join(self.batches)


Block = Fields | Table | Passage


@dataclass(frozen=True)
class Layout:
    """What `structure` returns. Print it to see the whole text."""

    blocks: Sequence[Block]
    notices: Sequence[str] = ()  # they stand after the blocks, on page 1

    @cached_property
    def size(self) -> int:
        """The length of the whole text, found without writing it."""
        sizes = [*(block.size for block in self.blocks), *map(len, self.notices)]
        return sum(sizes) + len(sizes) - 1

    @property
    def passage(self) -> Passage | None:
        return next((block for block in self.blocks if isinstance(block, Passage)), None)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.blocks), *self.notices])


@dataclass(frozen=True)
class Scope:
    """What is being laid out: all the data, or one record, whose names then begin `items#3`."""

    tree: FieldTree
    lang: str
    path: KeyPath = ()
    prefix: str = ""
    absent: Sequence[str] = ()  # names with no value, which no shortened name may resemble

    def name(self, path: KeyPath) -> str:
        return ".".join(filter(None, [self.prefix, dotted(path[len(self.path) :])]))

    def of_record(self, path: KeyPath, number: object) -> "Scope":
        return replace(self, path=path, prefix=f"{self.name(path)}#{number}")

    def sort_key(self, path: KeyPath) -> tuple[Any, ...]:
        """Sort in the order named. A parent's children are alphabetical, the nested ones last."""
        order = tuple(map(key_order, path))
        return rank(path, self.tree), order[:-1], order


NUMBER_KEY = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
VERSION_KEY = re.compile(r"[0-9]+\.[0-9]+\.[0-9]")
DIGITS = re.compile("[0-9]+")


def key_order(key: str) -> tuple[int, float, str, str]:
    """Sort keys by name, but numbers by their size.

    >>> sorted(["v10", "v9", "10", "9.5", "-1"], key=key_order)
    ['-1', '9.5', '10', 'v9', 'v10']
    """
    if type(key) is OrderedKey:
        return 0, key.position, "", key
    if NUMBER_KEY.fullmatch(key):
        return 1, float(key), "", key
    return 2, 0, _padded(key), key


def _padded(key: str) -> str:
    return DIGITS.sub(lambda digits: digits[0].zfill(20), key)


def with_versions_in_order(record: dict[str, Any]) -> dict[str, Any]:
    """Sort keys as versions (1.9 before 1.10) if a key such as 1.9.2 or 1.1 shows that they are."""
    decimals = [key for key in record if "." in key and NUMBER_KEY.fullmatch(key)]
    if not decimals or type(decimals[0]) is OrderedKey:
        return record
    if len(set(map(float, decimals))) == len(decimals) and not any(map(VERSION_KEY.match, record)):
        return record
    return {key: record[key] for key in in_order(sorted(record, key=lambda k: (_padded(k), k)))}


def field_line(
    value: object, path: KeyPath, parent: KeyPath, scope: Scope, record_size: int
) -> Fields:
    """Write one field. The part of its path that `parent` covers goes on a line above it."""
    text = write([value], IN_FIELD)[0]
    if value == []:
        text += f" ({tr('{value} records', scope.lang, value=0)})"
    name, parent_name = dotted(path[len(parent) :]), scope.name(parent)
    if name:
        return Fields([(name, text)], parent_name, record_size=record_size)
    return Fields([(parent_name or "<reply>", text)], record_size=record_size)


def is_worth_a_header(keys: KeyPath, fields: int) -> bool:
    """Whether this many fields should stand under a line `keys:`, and not each repeat the keys."""
    return (fields - 2) * len(dotted(keys)) >= MIN_SAVING


def join_siblings(blocks: Iterable[Block]) -> list[Block]:
    """Join neighbouring fields that have the same parent into one block."""
    result: list[Block] = []
    for parent, group in groupby(blocks, lambda block: getattr(block, "parent", "")):
        if parent:
            siblings = [block for block in group if isinstance(block, Fields)]
            pairs = [pair for block in siblings for pair in block.pairs]
            result.append(replace(siblings[0], pairs=pairs))
        else:
            result += group
    return result


def text_blocks(text: Text) -> list[Block]:
    blocks: list[Block] = []
    if text.exit_code is not None:
        blocks.append(Fields([("exit_code", str(text.exit_code))]))
    batches, headings, count, after_text = [], [], 0, False
    for section in text.sections:
        if section.level:
            headings.append((count, escape(section.title), section.level))
        for batch in section.line_batches():
            lines = []
            for line in batch:
                if has_text := bool(line.strip()):
                    lines.append(f"> {escape(line)}{LINE_END if line[-1].isspace() else ''}")
                elif after_text:  # one blank line is enough
                    lines.append(">")
                after_text = has_text
            if lines:
                batches.append("\n".join(lines))
                count += len(lines)
    if batches:
        blocks.append(Passage(batches, count, headings, text.outline, text.is_output))
    return blocks


# Quoting. No key or value may look like another field, row or notice. So text goes in JSON quotes
# if it starts with one of OPENERS, or holds an UNSAFE character or a delimiter. Quotes also
# make leading and trailing whitespace visible.

GAP = "<missing>"  # the model in docs/performance.md misreads this far less often than "-"
OPENERS = ('"', "[", "{", "<")
# Line breaks of every kind, control codes, and characters that hide or reorder text.
UNSAFE = re.compile(
    r"[\x00-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e005f]"
)
Delimiters = tuple[str, ...]  # they depend on where the text is written
IN_FIELD: Delimiters = ("\n",)
IN_ROW: Delimiters = (*IN_FIELD, "|")
IN_LIST: Delimiters = (*IN_ROW, *'"[]{}(),=\uff1a', ": ")
IN_KEY: Delimiters = (*IN_LIST, *".:#>")


def escape(text: str) -> str:
    return text if text.isprintable() else UNSAFE.sub(lambda m: json.dumps(m[0])[1:-1], text)


def quote(text: str) -> str:
    quoted = json.encoder.encode_basestring(text)  # this leaves only one unsafe ASCII character
    return quoted if quoted.isascii() and "\x7f" not in quoted else escape(quoted)


def _quote_if_needed(texts: Sequence[str], delimiters: Delimiters) -> Sequence[str]:
    def needed(text: str) -> bool:
        if text.startswith(OPENERS) or text != text.strip():
            return True
        if any(map(text.__contains__, present)):
            return True
        if text.isprintable():
            return False
        # After a colon, any other kind of space would look like the delimiter ": ".
        return bool(UNSAFE.search(text)) or (": " in delimiters and ":" in text)

    # Most columns need no quotes, and one search of the whole column shows that.
    present: set[str] = set()
    is_suspect = any(map(ne, texts, map(str.strip, texts)))
    for whole in joined(texts):
        present.update(filter(whole.__contains__, delimiters))
        if not (present or is_suspect):
            is_suspect = any(o in whole for o in OPENERS) or not whole.isprintable()
    if present or is_suspect:
        return [quote(text) if needed(text) else text for text in texts]
    return texts


def dotted(path: KeyPath) -> str:
    """Write a path as a field name.

    >>> print(dotted(("labels", "k8s.io/app")))
    labels."k8s.io/app"
    """
    return ".".join(map(written_key, path))


def written_key(key: str) -> str:
    if key is ANY_KEY or (key.isascii() and key.replace("_", "").isalnum()):
        return key
    if key in ("", "*"):
        return quote(key)
    return _quote_if_needed([key], IN_KEY)[0]


def write(values: Values, delimiters: Delimiters) -> Sequence[str]:
    """Write each clean value on one line.

    >>> write([0, False, None, "a|b", [1, "x, y"]], IN_ROW)
    ['0', 'false', '<missing>', '"a|b"', '[1, "x, y"]']
    """
    types = set(map(type, values))
    if len(types) != 1:  # write the values of each type as one batch, which is faster
        groups = {kind: [value for value in values if type(value) is kind] for kind in types}
        texts = {kind: iter(write(group, delimiters)) for kind, group in groups.items()}
        return [next(texts[type(value)]) for value in values]
    match values[0]:
        case None:
            return [GAP] * len(values)
        case Verbatim():
            return values
        case str():
            return _quote_if_needed(values, delimiters)
        case bool():
            return ["true" if value else "false" for value in values]
        case list():
            return bracketed(write(list(chain.from_iterable(values)), IN_LIST), values)
        case dict():
            return [_write_record(record) for record in values]
    return list(map(repr, values))


def bracketed(texts: Sequence[str], lists: Sequence[Values | None]) -> list[str]:
    """Write each list as `[a, b]`. `texts` holds the written items of all the lists, in order."""
    remaining = iter(texts)
    return [
        GAP if items is None else f"[{', '.join(islice(remaining, len(items)))}]" for items in lists
    ]


def _write_record(record: dict[str, object]) -> str:
    keys = sorted(record, key=key_order)
    pairs = zip(keys, write([record[key] for key in keys], IN_LIST), strict=True)
    return "{" + ", ".join(f"{written_key(key)}={text}" for key, text in pairs) + "}"
