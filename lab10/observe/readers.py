"""Read tables from CSV text and databases, and choose the right reader for a file."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import multimode
from typing import Any

from lab10 import validate
from lab10.files import SAMPLE_ROWS, SEPARATORS, decode, read_bytes, read_csv
from lab10.i18n import msgid, tr
from lab10.limits import MAX_ENTRIES, MAX_ITEMS, MAX_JSON_RECORDS, MAX_JSON_VALUES, MAX_TABLE_CELLS
from lab10.observe.documents import Section, Text, read_document, read_output
from lab10.observe.fields import field_names, field_tree
from lab10.observe.html import read_html
from lab10.observe.objects import column_names
from lab10.observe.pdf import read_pdf
from lab10.observe.values import Columns, parse_json
from lab10.runtime import garbage_collector_paused

KINDS = {  # with the file suffixes that mean them
    "json": (".json", ".jsonl", ".ndjson", ".geojson"),
    "csv": (".csv", ".tsv"),
    "html": (".html", ".htm", ".xhtml"),
    "text": (".md", ".markdown", ".rst"),
    "pdf": (".pdf",),
    "log": (),
}
LOG_SUFFIX = re.compile(r"|\.(log|out|err|stdout|stderr|\d+)")  # standard input has no suffix
# The first lines of such a file can look like a table or like JSON.
CODE_SUFFIX = re.compile(r"\.(py|xml|ya?ml|toml|ini|cfg|[jt]sx?|css|sql|sh|c|h|cpp|java|go|rs)")


def read_file(path: str | Path, kind: str | None = None, encoding: str | None = None) -> Any:
    """Read a file for the pipeline. By default, its name or its first lines decide its `kind`."""
    data = read_source(read_bytes(path), Path(path).suffix, kind, encoding)[1]
    # A list is easier to work with, so a table is one unless it would take gigabytes.
    return _as_list_if_small(data, 10 * MAX_ENTRIES) if isinstance(data, Columns) else data


@garbage_collector_paused()
def read_source(
    content: bytes, suffix: str, kind: str | None, encoding: str | None, fields: Sequence[str] = ()
) -> tuple[str, Any]:
    """Return the kind of the source, and what its reader made of it."""
    kind = kind or next((k for k, suffixes in KINDS.items() if suffix.lower() in suffixes), None)
    if kind == "pdf" or (kind is None and content.startswith(b"%PDF-")):
        return "pdf", read_pdf(content)
    if kind:
        return kind, _read_as(validate.choice("kind", kind, KINDS), content, encoding, fields)
    kind = guess_kind(decode(content[:20_000], encoding, errors="ignore"), suffix, fields)
    try:
        if kind == "text" and suffix.lower() != ".txt":  # in code, "#" starts no heading
            return kind, Text((Section(decode(content, encoding)),))
        return kind, _read_as(kind, content, encoding, fields)
    except ValueError as error:
        raise ValueError(
            tr("{error}. It was read as {kind}; use --kind to change that", error=error, kind=kind)
        ) from None


def _read_as(kind: str, content: bytes, encoding: str | None, fields: Sequence[str]) -> Any:
    if kind == "html":
        return read_html(decode(content, encoding, errors="replace") if encoding else content)
    if kind == "log":  # a command can print any byte, so with a known encoding none is an error
        errors = "backslashreplace" if encoding else "strict"
        text = decode(content, encoding, errors=errors)
        # In a file with no other line ends or codes, a carriage return ends a line.
        return read_output(text if "\n" in text or "\x1b" in text else text.replace("\r", "\n"))
    text = decode(content, encoding)
    if kind == "csv":
        return _as_list_if_small(_read_columns(text, fields), MAX_ENTRIES)
    if kind == "json":
        # Counting the punctuation is quick, and errs on the safe side.
        records = text.count("{")
        validate.at_most("The number of JSON records", records, MAX_JSON_RECORDS)
        name = "The number of JSON values (a list counts as three, and a record as four)"
        validate.at_most(name, text.count(",") + 2 * text.count("[") + 3 * records, MAX_JSON_VALUES)
        return parse_json(text)
    return read_document(text)


def _as_list_if_small(table: Columns, cells: int) -> Any:
    return table.records() if len(table) * len(table.cells) <= cells else table


def guess_kind(text: str, suffix: str, fields: Sequence[str]) -> str:
    start, suffix = text.lstrip(), suffix.lower()
    if not fields and (CODE_SUFFIX.fullmatch(suffix) or start.startswith("#!")):
        return "text"
    if re.match(r'\{\s*["}]|\[\s*[\[{"]|\[\s*\]\s*\Z', start):
        return "json"
    if re.match(r"(?is)(<\?xml.*?>\s*)?(<!--.*?-->\s*)*+<(!doctype html|html|head|body)\b", start):
        return "html"
    if fields:  # plain text has no fields, so it cannot be what the user meant
        return "json" if start.startswith(("{", "[")) else "csv"
    if any(_looks_like_table(start, separator) for separator in SEPARATORS):
        return "csv"
    return "log" if LOG_SUFFIX.fullmatch(suffix) and not start.startswith("<?xml") else "text"


def _looks_like_table(text: str, separator: str) -> bool:
    """Whether a row of names opens the text, perhaps under a title, and rows as wide follow."""
    lines = [line for line in text.splitlines()[:12] if line.strip()]
    widths = [len(row) for row in csv.reader(lines, delimiter=separator)]
    name = rf"[^\s:=\[{separator}][^:={separator}]{{0,60}}(?<! )"
    header = re.compile(rf"({name})?({re.escape(separator)}{name})+")
    return any(
        header.fullmatch(line) and len(set(widths[top:])) == 1 and len(lines) > 2 * top + 1
        for top, line in enumerate(lines[:3])
    )


# Tables

HEADER_RULE = re.compile(r":?-{3}[-+]*:?")  # the dashes under a Markdown or psql table's header
DATE_OR_LABEL = re.compile(r"\b\d|: |\uff1a")  # common in a title, and rare in a header


def read_table(text: str | bytes, fields: Iterable[str] = ()) -> list[dict[str, str]]:
    r"""Read the rows of CSV text. Cells stay text, so 007 keeps its zeros and 1,5 its comma.

    The header is the row that holds `fields`, in any letter case. A column takes their spelling.

    >>> read_table("Stock report\n\nSKU;Price\n007;1,5\n", ["price"])
    [{'SKU': '007', 'price': '1,5'}]
    """
    return _read_columns(decode(text), fields).records()


def _read_columns(text: str, fields: Iterable[str]) -> Columns:
    keys = [key for key in field_tree(field_names(fields)).children if isinstance(key, str)]
    separator, rows = read_csv(text, keys)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return Columns({}, 0)
    position = _header_position([row for _, row in sample], keys)
    (header_line, header), *body = sample[position:]
    if body and all(HEADER_RULE.fullmatch(cell) for cell in body[0][1] if cell):
        del body[0]
    columns: list[list[str]] = [[] for _ in header]
    rows = chain(body, rows)
    while batch := list(islice(rows, max(1, 10 * MAX_ITEMS // len(header)))):
        for line, row in batch:
            if len(row) > len(header):
                raise ValueError(
                    tr(
                        "Line {line} has {cells} cells, but the header on line {header_line} has "
                        "{columns}. Name every column, and quote a cell that holds {separator!r}",
                        line=line,
                        cells=len(row),
                        header_line=header_line,
                        columns=len(header),
                        separator=separator,
                    )
                )
        # Short rows are filled with blanks, so a small file could take gigabytes.
        size = (len(columns[0]) + len(batch)) * len(header)
        if size > MAX_ENTRIES + 5 * len(text):
            message = msgid("Most rows have far fewer cells than the header's {columns:,}")
            raise ValueError(tr(message, columns=len(header)))
        validate.at_most("A table's rows x columns", size, MAX_TABLE_CELLS)
        shared: dict[str, str] = {}  # equal cells share one string
        by_column = zip_longest(header, *(row for _, row in batch), fillvalue="")
        for column, (_, *cells) in zip(columns, by_column, strict=True):
            column += map(shared.setdefault, cells, cells)
    return Columns(dict(zip(column_names(header, keys), columns, strict=True)), len(columns[0]))


def _header_position(rows: Sequence[list[str]], keys: Sequence[str]) -> int:
    """Find the row that holds the most of `keys`, or else the first row that is not a title."""
    usual_width = max(multimode(map(len, rows)))

    def is_title(row: list[str]) -> bool:
        """A title fills one cell. Or it holds a date or a label, in a comment or a short row."""
        filled = sum(map(bool, row))
        if filled == 1:
            return len(row) < usual_width or usual_width > 2
        is_short = filled * 2 <= usual_width + (len(row) < usual_width)
        return (is_short or row[0].startswith("# ")) and any(map(DATE_OR_LABEL.search, row))

    folded, scores = set(map(str.casefold, keys)), []
    for row in rows:
        scores.append((len(folded & set(map(str.casefold, row))), not is_title(row)))
        if sum(map(bool, row)) >= usual_width and not is_title(row):
            break  # what follows is data, even if a cell looks like a key
    return scores.index(max(scores))
