"""Read the list of a class's students, from a workbook or a CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path

from lab10 import validate
from lab10.course.spreadsheets import choose_encoding, load_workbook
from lab10.files import decode, read_bytes, read_csv
from lab10.i18n import msgid, tr

ID_HEADINGS = ("student id", "student_id", "学号", "id", "student")  # the likeliest first
NAME_HEADINGS = ("name", "student name", "full name", "姓名", "student")
ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?e\+\d+")
EXCEL_DIGITS = 15

Rows = list[tuple[int, list[str]]]  # each with its line number


def read_roster(path: Path, encoding: str | None) -> dict[str, str]:
    """Return each student's name by ID. The name is "" if the roster has none."""
    for rows in _read_tables(path, encoding):
        for position, (_, cells) in enumerate(rows):
            header: list[str | None] = [" ".join(validate.normalize(c).split()) for c in cells]
            if (id_column := _find_column(header, ID_HEADINGS)) is not None:
                header[id_column] = None
                name_column = _find_column(header, NAME_HEADINGS)
                return _read_students(path, rows[position + 1 :], id_column, name_column)
    raise ValueError(tr("{path} has no column headed student, ID or 学号", path=path))


def _find_column(header: list[str | None], headings: Sequence[str]) -> int | None:
    return next((header.index(heading) for heading in headings if heading in header), None)


def _read_tables(path: Path, encoding: str | None) -> list[Rows]:
    if path.suffix.lower() != ".xlsx":
        content = read_bytes(path)
        return [
            list(
                read_csv(decode(content, choose_encoding(content, encoding), path), ID_HEADINGS)[1]
            )
        ]
    sheets = load_workbook(path, data_only=True).worksheets
    return [
        [(n, list(map(_format_cell, row))) for n, row in enumerate(s.values, 1)] for s in sheets
    ]


def _format_cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:.{EXCEL_DIGITS}g}"
    return "" if value is None else str(value)


def _read_students(
    path: Path, rows: Rows, id_column: int, name_column: int | None
) -> dict[str, str]:
    names: dict[str, str] = {}
    for line, cells in rows:
        by_column: dict[int | None, str] = dict(enumerate(map(validate.printable, cells)))
        student = re.sub(r"^(\d+)\.0+$", r"\1", validate.normalize(by_column.get(id_column, "")))
        name = by_column.get(name_column, "").strip()
        if ROUNDED_NUMBER.fullmatch(student):
            message = msgid("{path}, row {line}: the ID {student} was rounded; store IDs as text")
            raise ValueError(tr(message, path=path, line=line, student=student))
        if student and names.setdefault(student, name) != name:
            message = msgid("{path}, row {line}: the ID {student} has two names")
            raise ValueError(tr(message, path=path, line=line, student=student))
    return names
