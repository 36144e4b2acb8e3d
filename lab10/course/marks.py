"""Keep a class's marks from one command to the next: one table, as CSV, a workbook and a page.

The marks files say which submissions there are. The class page's record adds their findings.
"""

import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock

from lab10 import validate
from lab10.course.exercises import EXERCISES
from lab10.course.roster import read_roster
from lab10.course.spreadsheets import CHECKSUM, Cell, CsvFile, Sheet, Workbook
from lab10.course.verify import (
    COLUMNS,
    DOWNLOAD_COUNTER,
    NUMBER_COLUMNS,
    mark_submissions,
    record_in_page,
)
from lab10.files import path_of
from lab10.i18n import LANGUAGES, msgid, sentences, tr
from lab10.output.blocks import Report, report_files
from lab10.output.course_reports import (
    CLASS,
    RESULTS,
    ClassRecord,
    Marked,
    Row,
    class_report,
    format_result,
)
from lab10.output.folders import get_lock_path, save_file, usable_folder
from lab10.records import new_record

STUDENT_COLUMNS = (
    *("student", "name", "roster", "result", "time_utc", "hand_ins", "exercises_right"),
    *(*EXERCISES, "own_door", "differs", "same_as", "why", "notes", "folder"),
)

OptionalPath = str | Path | None


def mark_class(
    paths: Iterable[str | Path],
    csv: OptionalPath = None,
    xlsx: OptionalPath = None,
    roster: OptionalPath = None,
    encoding: str | None = None,
) -> tuple[list[Row], Report, Path | None]:
    """Return the rows of these submissions, the report on everyone so far, and that page's path."""
    files = {kind: path_of(path) for kind, path in (("xlsx", xlsx), ("csv", csv)) if path}
    pages = [
        path.with_name(path.name.removesuffix(f".{kind}") + ".html") for kind, path in files.items()
    ]
    for path in files.values():
        usable_folder(path.parent)
        _require_closed(path)
    paths = list(paths)
    if absent := [path for path in map(path_of, paths) if files and not path.exists()]:
        raise FileNotFoundError(f"{absent[0]}: {tr('There is no such file or folder.')}")
    names = read_roster(path_of(roster), encoding) if roster else None
    found = mark_submissions(paths, [*files.values(), *map(path_of, filter(None, [roster]))])
    with ExitStack() as locks:
        for lock_path in sorted(set(map(get_lock_path, pages))):
            locks.enter_context(FileLock(lock_path))
        record, report = _update_files(found, files, pages[:1], names, encoding)
    merged = {entry["row"]["id"]: entry["row"] for entry in record["submissions"]}
    rows = [merged[row["id"]] | {"folder": row["folder"]} for row in (e["row"] for e in found)]
    return rows, report, next(iter(pages), None)


def _update_files(
    found: Sequence[Marked],
    files: Mapping[str, Path],
    pages: Sequence[Path],
    names: dict[str, str] | None,
    encoding: str | None,
) -> tuple[ClassRecord, Report]:
    """Nothing is written until every file has been read, and its new content is ready."""
    earlier = _read_page(pages[0]) if pages else {}
    documents: dict[Path, CsvFile | Workbook] = {}
    sheets = []
    if "xlsx" in files:
        documents[files["xlsx"]] = workbook = Workbook(files["xlsx"])
        sheets.append(workbook.open_sheet(msgid("Submissions"), COLUMNS, "fingerprints"))
    if "csv" in files:
        documents[files["csv"]] = table = CsvFile(files["csv"], encoding, COLUMNS)
        sheets.append(table.sheet)
    on_page = earlier.get("submissions", [])
    entries, row_indices = _merge_entries(found, sheets, on_page)
    siblings = (page.with_suffix(suffix) for page in pages for suffix in (".csv", ".xlsx"))
    if any(path.exists() and path not in files.values() for path in siblings):  # it shares the page
        ids = {entry["row"]["id"] for entry in entries}
        entries += [entry for entry in on_page if entry["row"]["id"] not in ids]
    rows = [entry["row"] for entry in entries]
    _flag_replaced(rows)
    _flag_copies(rows)
    if names is None and any(path.exists() for path in files.values()):
        names = earlier.get("roster")
    students = _summarize_students(rows, names)

    conflicts = []
    for sheet, indices in zip(sheets, row_indices, strict=True):
        for row in rows:
            conflicts += _write_row(sheet, indices.get(row["id"]), row)
    if "xlsx" in files:
        sheet = workbook.open_sheet(msgid("Students"), STUDENT_COLUMNS, "hand_ins")
        conflicts += _write_students(sheet, students)
    record: Any = new_record(CLASS, "verify")
    record |= {"conflicts": list(dict.fromkeys(conflicts))}
    record |= {"roster": names, "students": students, "submissions": entries}
    report = class_report(record, list(EXERCISES))
    contents = {path: document.to_bytes() for path, document in documents.items()}
    contents |= {page: report_files(report)["report.html"] for page in pages}
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in contents if path.exists()}
    for path, content in contents.items():
        try:  # the page, or a new file, is no more public than the marks are
            save_file(path, content, modes.values() if path in pages or path not in modes else ())
        except PermissionError as error:
            message = msgid("{error}. If {path} is open in Excel, close it and run this again")
            raise PermissionError(tr(message, error=error, path=path)) from None
    return record, report


def _require_closed(path: Path) -> None:
    """Excel and LibreOffice keep a lock file, and would save their old copy over the new rows."""
    for lock in (path.with_name(f"~${path.name}"), path.with_name(f".~lock.{path.name}#")):
        if lock.exists():
            message = msgid("{path} is open in a spreadsheet program. Close it, or delete {lock}")
            raise PermissionError(tr(message, path=path, lock=lock))


def _read_page(page: Path) -> ClassRecord | dict[str, Any]:
    record = record_in_page(page.read_bytes()) if page.is_file() else None
    if page.exists() and not (record and record["identity"].get("kind") == CLASS):
        raise FileExistsError(tr("{page} is in the way of the class page; move it", page=page))
    return record or {}


def _merge_entries(
    found: Sequence[Marked], sheets: Sequence[Sheet], on_page: Iterable[Marked]
) -> tuple[list[Marked], list[dict[str, int]]]:
    """Return every submission so far and, for each sheet, the index of each one's row."""
    known = {entry["row"]["id"]: entry for entry in on_page}
    by_folder = {entry["row"]["folder"]: entry["row"] for entry in found}
    entries, row_indices = dict[str, Marked](), []
    for sheet in sheets:
        row_indices.append(indices := dict[str, int]())
        for index, cells in sheet.read_rows():
            row = _parse_row(cells)
            if not row["folder"] and not row["id"]:  # a row of the teacher's own
                continue
            if not cells["fingerprints"] and (match := by_folder.get(row["folder"])):
                # Before 0.4.0 a row had no ID, so it is matched by where it was found.
                is_same = match["notes"] == row["notes"] and row["run"] in ("", match["run"])
                if is_same and match["id"] not in indices and row["id"] not in known:
                    row["id"] = match["id"]
            row["id"] = row["id"] or f"row{index + 1}"
            indices[row["id"]] = index
            entries.setdefault(
                row["id"], known.get(row["id"]) or {"row": row, "notes": None, "findings": []}
            )
    for entry in found:  # a row keeps its first location, so a copy cannot take over its mark
        row = entry["row"]
        first_location = entries.get(row["id"], entry)["row"]["folder"]
        locations = {DOWNLOAD_COUNTER.sub("", path) for path in (first_location, row["folder"])}
        if len(locations) > 1 and not row["student"]:
            note = tr("The same content was also found at {path}.", path=row["folder"])
            row = row | {"why": sentences(filter(None, [row["why"], note]))}
        entries[row["id"]] = {**entry, "row": row | {"folder": first_location}}
    return list(entries.values()), row_indices


def _write_students(sheet: Sheet, students: Sequence[Row]) -> list[str]:
    indices = {validate.normalize(cells["student"]): n for n, cells in sheet.read_rows()}
    current, conflicts = {student["student"] for student in students}, []
    stale = {key: index for key, index in indices.items() if key and key not in current}
    for student in students:
        key = student["student"]  # its row may be from a roster that lost the leading zeros
        index = indices[key] if key in indices else stale.pop(key.lstrip("0"), None)
        conflicts += _write_row(sheet, index, student)
    for index in stale.values():
        if sheet.read_row(index)[CHECKSUM]:  # the lab wrote it, from an earlier roster
            sheet.write_row(index, {"roster": tr("not on the roster")})
    return conflicts


def _write_row(sheet: Sheet, index: int | None, row: Row) -> list[str]:
    """Describe each new value that was not written, because a person had edited its cell."""
    cells: dict[str, Cell] = {key: "" if value is None else value for key, value in row.items()}
    cells["result"] = format_result(row["result"])
    keys = sheet.write_row(index, cells)
    return [f"{row['student'] or row['folder']} {key} = {cells[key]}" for key in keys]


def _parse_row(cells: Mapping[str, str]) -> Row:
    row: Row = {key: validate.printable(cells[key]).strip() for key in COLUMNS}
    results = {tr(text, lang): key for key, text in RESULTS.items() for lang in LANGUAGES}
    row["result"] = results.get(row["result"], row["result"])
    numbers = {key: re.fullmatch(r"(\d+)(\.0*)?", row[key]) for key in NUMBER_COLUMNS}
    return row | {key: match and int(match[1]) for key, match in numbers.items()}


def _flag_replaced(rows: Sequence[Row]) -> None:
    """A file that could not be read no longer matters once another has taken its place."""
    last_at = {row["folder"]: row for row in rows}
    for row in rows:
        if not row["student"] and last_at[row["folder"]] is not row:
            row["latest"] = 0


def _flag_copies(rows: Sequence[Row]) -> None:
    """Point `same_as` at a row of someone else's that shares a run or its notes."""
    owners = defaultdict[str, dict[str, Row]](dict)  # by fingerprint, each person's first row
    for row in rows:
        for fingerprint in row["fingerprints"].split():
            owners[fingerprint].setdefault(row["student"] or row["id"], row)
    for row in rows:
        if fingerprints := row["fingerprints"].split():
            groups = (owners[fingerprint].items() for fingerprint in fingerprints)
            person = row["student"] or row["id"]
            others = (other["folder"] for group in groups for key, other in group if key != person)
            row["same_as"] = next(others, "")


def _summarize_students(rows: Sequence[Row], names: Mapping[str, str] | None) -> list[Row]:
    """Mark each student's latest row, and return one row for each student."""
    by_student = defaultdict[str, list[Row]](list)
    for row in rows:
        if row["student"]:
            by_student[row["student"]].append(row)
    # A roster's ID loses its leading zeros if it is stored as a number.
    padded = {
        student.lstrip("0"): student for student in by_student if student not in (names or ())
    }
    listed = {s if s in by_student else padded.get(s, s): name for s, name in (names or {}).items()}
    students = []
    for student in listed | dict(sorted(by_student.items())):
        own = by_student.get(student, [])
        hand_ins = [row for row in own if row["kind"] in ("hand_in", "")]
        summary: Row = dict.fromkeys(key for key in STUDENT_COLUMNS if key in COLUMNS)
        summary |= {"student": student, "result": "missing", "hand_ins": len(hand_ins)}
        if own:
            latest = max(reversed(hand_ins or own), key=lambda row: row["time_utc"])
            for row in own:
                row["latest"] = int(row is latest)
            summary |= {key: latest[key] for key in STUDENT_COLUMNS if key in latest}
        if names is not None:
            flag = "" if student in listed else tr("not on the roster")
            summary |= {"name": listed.get(student, ""), "roster": flag}
        students.append(summary)
    return students
