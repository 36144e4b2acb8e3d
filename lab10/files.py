"""Read the files that users bring: their paths, their bytes, their text and their CSV rows."""

__lazy_modules__ = ["charset_normalizer"]

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr, tr_error
from lab10.limits import MAX_FILE_BYTES

SEPARATORS = ",\t;|"
SAMPLE_ROWS = 200  # the separator and the header are looked for in this many rows
FENCE = re.compile(r"(`{3,}|~{3,}) ?\w*")  # chat programs put a table between two such lines
ROWS_ABOVE_FENCE = 5
THE_INPUT = Phrase("The input")  # what an error calls text that has no file name

CsvRows = Iterator[tuple[int, list[str]]]  # each row with its line number


def path_of(typed: str | Path) -> Path:
    """Expand "~" to the home folder. "~draft.csv" is only a file name, and stays as it is."""
    path = Path(typed)
    return path.expanduser() if path.parts[:1] == ("~",) else path


def read_stream(stream: BinaryIO, name: object, limit: int = MAX_FILE_BYTES) -> bytes:
    content = stream.read(limit + 1)
    if len(content) > limit:
        raise ValueError(
            tr("{name} is larger than the limit of {limit} MB", name=name, limit=limit // 10**6)
        )
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(tr("{name} is an Office or ZIP file; save it as CSV or text", name=name))
    return content


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path_of(path).open("rb") as file:
            return read_stream(file, path, limit)
    except OSError as error:
        raise tr_error(error) from None


def decode(
    content: str | bytes,
    encoding: str | None = None,
    name: str | Path | Phrase = THE_INPUT,
    errors: str = "strict",
) -> str:
    """Turn bytes into text. The default encoding is UTF-8, or what a byte-order mark says."""
    validate.require(isinstance(content, str | bytes), THE_INPUT, "text", type(content).__name__)
    if isinstance(content, bytes):
        try:
            content = content.decode(encoding or json.detect_encoding(content), errors)
        except LookupError:
            raise ValueError(
                tr("Unknown encoding {encoding!r}; try gbk or utf-8", encoding=encoding)
            ) from None
        except UnicodeError:
            message = msgid(
                "{name} is not in {encoding}; save it as UTF-8, or give its encoding, such as "
                "--encoding gbk"
            )
            raise ValueError(tr(message, name=name, encoding=encoding or "UTF-8")) from None
    return content.removeprefix("\ufeff")


def excel_encoding(content: bytes) -> str:
    """Guess how Excel encoded a file. Use it only where a wrong guess would be noticed."""
    # Western text is not on the list, because short Chinese text often passes for it.
    options = ["utf_8", "utf_16", "utf_32", "gb18030"]
    match = from_bytes(content, cp_isolation=options, threshold=math.inf).best()
    return match.encoding if match else "cp1252"


def read_csv(text: str, names: Iterable[str] = ()) -> tuple[str, CsvRows]:
    """Return the separator, and the rows that are not empty. `names` are columns to expect."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = re.match(r'"?sep=(.)"?[\r\n]', text)  # a first line that Excel understands
    text = text[declared.end() - 1 :] if declared else text
    separator = declared[1] if declared else _separator(text[:200_000], names)
    rows = _filled_rows(text, separator, strict=True)
    return separator, _inside_fence(rows) if "```" in text or "~~~" in text else rows


def _filled_rows(text: str, separator: str, strict: bool = False) -> CsvRows:
    """Yield each row that is not empty, without the empty cells at its end."""
    # A StringIO would take four bytes for each character.
    content = io.BytesIO(text.encode(errors="surrogatepass"))
    lines = io.TextIOWrapper(content, "utf-8", "surrogatepass")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            row = list(map(str.strip, cells))
            while row and not row[-1]:
                row.pop()
            if row:
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            tr("Line {line} is not valid CSV ({error}); check its quotes", line=line, error=error)
        ) from None


def _inside_fence(rows: CsvRows) -> CsvRows:
    """Leave out a Markdown fence, and the words around it."""

    def is_fence(row: list[str]) -> bool:
        return len(row) == 1 and bool(FENCE.fullmatch(row[0]))

    top = list(islice(rows, ROWS_ABOVE_FENCE + 2))
    opening = next((i for i, (_, row) in enumerate(top[:-1]) if is_fence(row)), -1)
    rows = chain(top[opening + 1 :], rows)
    for line, row in rows:
        if not is_fence(row):
            yield line, row
        elif any(opening < 0 or is_fence(later) for _, later in rows):
            raise ValueError(
                tr("Line {line} ends a Markdown block, but more follows; keep one table", line=line)
            )


def _separator(text: str, names: Iterable[str]) -> str:
    """Choose the separator that finds the most names, and then splits the rows most evenly."""
    wanted = set(map(str.casefold, names))

    def fit(separator: str) -> tuple[int, ...]:
        rows = [row for _, row in islice(_filled_rows(text, separator), SAMPLE_ROWS)]
        split = [row for row in rows if len(row) > 1]
        found = max((len(wanted & set(map(str.casefold, row))) for row in split), default=0)
        same_width = max(Counter(map(len, split)).values(), default=0)
        broken_quotes = sum(cell.count('"') % 2 for row in split for cell in row)
        return found, len(split), same_width, -broken_quotes, separator == "\t"

    fits = {separator: fit(separator) for separator in SEPARATORS}
    best, second, *_ = sorted(fits, key=fits.__getitem__, reverse=True)
    if fits[best] == fits[second] and fits[best][1]:
        message = msgid(
            "Both {best!r} and {second!r} could separate the columns. Name a column in full, "
            "or add a first line such as sep={second}"
        )
        raise ValueError(tr(message, best=best, second=second))
    return best
