"""Update the lab's columns in a CSV file or a workbook. Whatever a person has typed is kept."""

import base64
import csv
import hashlib
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab10 import validate
from lab10.files import decode, read_bytes, read_csv
from lab10.i18n import LANGUAGES, language, listed, msgid, tr
from lab10.migrations import is_unedited_row

HEADER = msgid("Result|Folder|Run|Differs in|Why|Notes")  # other columns are headed by their keys
TRANSLATED_KEYS = ("result", "folder", "run", "differs", "why", "notes")
CHECKSUM = "checksum"  # three characters for each cell that the lab wrote, to recognise an edit
HIDDEN_KEYS = ("fingerprints", CHECKSUM)

Cell = str | int


@dataclass
class Sheet:
    """A grid of text, with a header near its top. `changes` collects the cells to save."""

    rows: list[list[str]]
    keys: Sequence[str]  # of the lab's columns; a later release may only append to them
    changes: dict[tuple[int, int], Cell] = field(default_factory=dict)

    def find_header(self, required_key: str) -> bool:
        """Locate the row that has this heading, and add the lab's columns that it lacks."""
        keys = {
            name.casefold(): key for lang in LANGUAGES for key, name in self._name_columns(lang)
        }
        headers = ([keys.get(cell.strip().casefold()) for cell in row] for row in self.rows)
        found = next(((n, row) for n, row in enumerate(headers) if required_key in row), None)
        if not found and any(map(any, self.rows)):
            return False
        self.header_index, header = found or (0, [])
        self.columns = {key: header.index(key) for key in header if key}
        # A teacher's own `ID` or `notes` yields to the heading as the lab spells it.
        cells = self.rows[self.header_index] if found else []
        names = (item for lang in LANGUAGES for item in self._name_columns(lang))
        self.columns |= {key: cells.index(name) for key, name in names if name in cells}
        width = max(map(len, self.rows), default=0) if found else 0  # a column may have no heading
        added = [item for item in self._name_columns(language()) if item[0] not in self.columns]
        for column, (key, name) in enumerate(added, width):
            self.columns[key] = column
            self._set_cell(self.header_index, key, name)
        return True

    def _name_columns(self, lang: str) -> Iterator[tuple[str, str]]:
        names = dict(zip(TRANSLATED_KEYS, tr(HEADER, lang).split("|"), strict=True))
        return ((key, names.get(key, key)) for key in (*self.keys, CHECKSUM))

    def read_row(self, index: int) -> dict[str, str]:
        row = self.rows[index] if index < len(self.rows) else []
        return {key: row[n] if n < len(row) else "" for key, n in self.columns.items()}

    def read_rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        return ((n, self.read_row(n)) for n in range(self.header_index + 1, len(self.rows)))

    def write_row(self, index: int | None, values: Mapping[str, Cell]) -> list[str]:
        """Update a row, or add one. A cell that differs from what the lab last wrote is kept.

        Return the keys of the kept cells for which the lab now has another value.
        """
        index = len(self.rows) if index is None else index
        old, checksums, conflicts = self.read_row(index), [], []
        is_unedited = is_unedited_row(old)
        for position, key in enumerate(self.keys):
            checksum = old[CHECKSUM][1 + 3 * position :][:3].ljust(3, "_")
            is_ours = is_unedited or checksum == _hash_cell(old[key])
            checksums.append(_hash_cell(str(values[key])) if key in values else checksum)
            if key in values and (is_ours or not old[key]):
                self._set_cell(index, key, values[key])
            elif checksum not in ("___", checksums[-1]) and old[key] != str(values[key]):
                conflicts.append(key)
        self._set_cell(index, CHECKSUM, "v" + "".join(checksums))  # "v" keeps it text in Excel
        return conflicts

    def _set_cell(self, index: int, key: str, value: Cell) -> None:
        self.rows += [[] for _ in range(index + 1 - len(self.rows))]
        row, column = self.rows[index], self.columns[key]
        row += [""] * (column + 1 - len(row))
        if row[column] != str(value):
            row[column], self.changes[index, column] = str(value), value


def _hash_cell(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return base64.urlsafe_b64encode(digest).decode()[:3]


def choose_encoding(content: bytes, encoding: str | None) -> str | None:
    """A byte-order mark outranks `encoding`, which one command gives for several files."""
    marked = json.detect_encoding(content)
    return encoding if marked == "utf-8" else marked


class CsvFile:
    """Its encoding and separator stay, and so do the bytes of each row that is not changed."""

    def __init__(self, path: Path, encoding: str | None, keys: Sequence[str]) -> None:
        content = read_bytes(path) if path.is_file() else b""
        encoding = choose_encoding(content, encoding) or (
            "utf-8-sig" if content.isascii() else None
        )
        # In an unknown encoding, other bytes than ASCII pass through, and only ASCII can be added.
        self.path, self.encoding = path, encoding or "ascii"
        self.errors = "strict" if encoding else "surrogateescape"
        text = decode(content, self.encoding, path, self.errors)
        self.separator = (
            read_csv(text, ("Folder", tr(HEADER, "zh").split("|")[1]))[0] if text.strip() else ","
        )
        lines = io.StringIO(text, newline="").readlines()
        reader = self._parse_rows(lines)
        self.sheet, self.texts, start = Sheet([], keys), list[str](), 0
        for cells in reader:
            self.sheet.rows.append(
                [
                    cell.removeprefix("'") if _is_formula(cell.lstrip("'")) else cell
                    for cell in cells
                ]
            )
            self.texts.append("".join(lines[start : reader.line_num]))
            start = reader.line_num
        if not self.sheet.find_header("folder"):
            if self.errors != "strict":
                raise self._build_encoding_error()
            message = msgid("{path} has no column named Folder, so verify did not write it")
            raise ValueError(tr(message, path=path))

    def to_bytes(self) -> bytes:
        texts = self.texts + [""] * (len(self.sheet.rows) - len(self.texts))
        changes: dict[int, dict[int, Cell]] = {}
        for (index, column), value in self.sheet.changes.items():
            changes.setdefault(index, {})[column] = (
                f"'{value}" if _is_formula(str(value)) else value
            )
        for index, changed in changes.items():
            cells: list[Any] = next(self._parse_rows([texts[index]]), [])
            cells += [""] * (len(self.sheet.rows[index]) - len(cells))
            output = io.StringIO()
            csv.writer(output, delimiter=self.separator).writerow(
                changed.get(n, cell) for n, cell in enumerate(cells)
            )
            texts[index] = output.getvalue()
        text = "".join(row if row.endswith(("\n", "\r")) else row + "\r\n" for row in texts)
        try:
            return text.encode(self.encoding, self.errors)
        except UnicodeError:
            raise self._build_encoding_error() from None

    def _parse_rows(self, lines: list[str]) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def _build_encoding_error(self) -> ValueError:
        message = msgid(
            "Cannot add rows to {path} as {encoding}. Give its encoding, such as --encoding gbk or "
            '--encoding utf-8, or save it as "CSV UTF-8"'
        )
        return ValueError(tr(message, path=self.path, encoding=self.encoding))


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(tuple("=+-@"))


def load_workbook(path: Path, **options: bool) -> Any:
    openpyxl = validate.import_extra("openpyxl", "xlsx")
    content = io.BytesIO(path.read_bytes())
    try:
        return openpyxl.load_workbook(content, **options)
    except Exception as error:  # a damaged workbook can raise almost anything
        message = msgid("Cannot read {path} as an .xlsx workbook ({error})")
        raise ValueError(tr(message, path=path, error=error)) from None


class Workbook:
    """The teacher's own sheets, columns and formulas stay. The lab's sheets may be renamed."""

    def __init__(self, path: Path) -> None:
        self.sheets: list[tuple[Any, Sheet]] = []
        if path.is_file():
            self.book = load_workbook(path, rich_text=True)
        else:
            self.book = validate.import_extra("openpyxl", "xlsx").Workbook()
            self.book.remove(self.book.active)

    def open_sheet(self, title: str, keys: Sequence[str], required_key: str) -> Sheet:
        """Find the sheet that has this heading beside a checksum, or add one at the front."""
        headings, titles = {required_key, CHECKSUM}, {tr(title, lang) for lang in LANGUAGES}
        counts = {  # the most of these headings that one row has
            worksheet: max((len(headings.intersection(row)) for row in worksheet.values), default=0)
            for worksheet in self.book.worksheets
        }
        # A sheet with the lab's title outranks a copy of it.
        matches = [w for w, count in counts.items() if count and w.title in titles]
        matches = matches or [worksheet for worksheet, count in counts.items() if count == 2]
        if len(matches) > 1 or any(counts[worksheet] < 2 for worksheet in matches):
            message = msgid("The workbook needs one sheet named {title} with the columns {names}")
            raise ValueError(tr(message, title=tr(title), names=listed(sorted(headings))))
        worksheet = matches[0] if matches else self.book.create_sheet(tr(title), 0)
        if not matches:
            worksheet.freeze_panes = "B2"
        rows = [["" if v is None else str(v) for v in row] for row in worksheet.values]
        while rows and not any(rows[-1]):  # formatting alone does not use a row
            rows.pop()
        self.sheets.append((worksheet, sheet := Sheet(rows, keys)))
        sheet.find_header(required_key)
        return sheet

    def to_bytes(self) -> bytes:
        for worksheet, sheet in self.sheets:
            for (index, column), value in sheet.changes.items():
                cell = worksheet.cell(index + 1, column + 1)
                cell.value = None if value == "" else value
                if isinstance(value, str) and value:  # never a formula, even after it is edited
                    cell.data_type, cell.number_format = "s", "@"
                if index == sheet.header_index:
                    dimension = worksheet.column_dimensions[cell.column_letter]
                    dimension.width, dimension.hidden = 20, value in HIDDEN_KEYS
        self.book.save(content := io.BytesIO())
        return content.getvalue()
