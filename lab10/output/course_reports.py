"""The page that a student hands in, and the instructor's page for a whole class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from textwrap import dedent
from typing import Any, TypedDict

from lab10.i18n import listed, msgid, sentences, tr
from lab10.output.blocks import (
    Block,
    Heading,
    Lead,
    Points,
    Report,
    Table,
    Verbatim,
    run_line,
    table,
)
from lab10.output.reports import comparison_blocks, findings_of, nested_summary, report_of
from lab10.records import HandIn, Record

CLASS = "class"  # the kind of the class page's record
NOTES = (msgid("Which candidates fitted"), msgid("What was ruled out"), msgid("The next choice"))
RESULTS = {
    "reproduced": msgid("reproduced"),
    "digest_only": msgid("digest only"),
    "failed": msgid("failed"),
    "missing": msgid("missing"),
}

Row = dict[str, Any]  # docs/teaching.md lists the keys


class Marked(TypedDict):
    row: Row
    notes: list[str] | None  # None if this kind of submission has no notes
    findings: list[dict[str, Any]]  # the fields of each Points or Table


class ClassRecord(Record):
    roster: dict[str, str] | None  # names by ID
    conflicts: list[str]  # new values that an edited cell kept out of the marks files
    students: list[Row]
    submissions: list[Marked]


def hand_in_report(record: HandIn) -> Report:
    exercises, missing = record["exercises"], missing_parts(record)
    right = sum(answer["right"] for answer in exercises.values())
    question = tr("What has {student} done, and what is still missing?", student=record["student"])
    done = tr(
        "{right} of {count} exercises are right. Own door: {door}.",
        right=right,
        count=len(exercises),
        door=own_door_text(record) or tr("none"),
    )
    to_do = Points([(tr("Still missing"), sentences(missing) or tr("Nothing."))])
    summary: list[Block] = [Lead(question, [done]), to_do, Heading(tr("The student's notes"))]
    summary.append(_note_points(record["notes"]))
    if record["differences"] is not None:
        summary += [Heading(tr("Two runs, side by side")), *_findings(record)]

    details: list[Block] = [Heading(tr("Exercises"))]
    for number, (name, answer) in enumerate(exercises.items(), 1):
        is_blank = not answer["source"]
        details.append(
            Points([(f"{number}. {name}", tr("(blank)") if is_blank else answer["feedback"])])
        )
        details += [] if is_blank else [Verbatim(dedent(answer["source"]).strip())]
    for number, report in enumerate(map(report_of, record["runs"])):
        if number == record["own_door"] or report.record["identity"]["kind"] != "door_mystery":
            details += [Heading(report.title), *nested_summary(report, str(number))]
    title = tr("The hand-in of {student}", student=record["student"])
    return Report(title, summary, [*details, *run_line(record)], record)


def missing_parts(record: HandIn) -> list[str]:
    exercises = enumerate(record["exercises"].items(), 1)
    unsolved = [f"{number} ({name})" for number, (name, answer) in exercises if not answer["right"]]
    missing = (
        [tr("Right answers to exercises {names}.", names=listed(unsolved))] if unsolved else []
    )
    if len(_doors_left(record)) != 1:
        missing.append(tr("A run at your own door that leaves one candidate."))
    if len(record["differences"] or ()) != 1:
        missing.append(tr("Two runs that differ in exactly one setting."))
    if (blank := len(NOTES) - sum(map(bool, record["notes"]))) > 0:
        missing.append(tr("{count} of the three sentences.", count=blank))
    return missing


def _doors_left(record: Mapping[str, Any]) -> list[str]:
    if record.get("own_door") is None:
        return []
    return [name for name, w in record["runs"][record["own_door"]]["final_belief"].items() if w]


def own_door_text(record: Mapping[str, Any]) -> str:
    if not (left := _doors_left(record)):
        return ""
    cost = record["runs"][record["own_door"]]["total_cost"]
    if len(left) == 1:
        return tr("found ({name}), at a cost of {cost:g}", name=left[0], cost=cost)
    return tr("{count} candidates left, at a cost of {cost:g}", count=len(left), cost=cost)


def _note_points(notes: Sequence[str]) -> Points:
    """Label the notes with the three questions, unless there are more notes than questions."""
    notes = [*notes, *[""] * (len(NOTES) - len(notes))]
    labels = map(tr, NOTES) if len(notes) == len(NOTES) else map(str, range(1, len(notes) + 1))
    return Points(
        [(label, note or tr("(blank)")) for label, note in zip(labels, notes, strict=True)]
    )


def _findings(record: Any) -> list[Block]:
    if record.get("differences") is not None:
        return comparison_blocks(record["runs"][-2:], record["differences"])
    return [findings_of(report_of(run)) for run in record.get("runs", [record])]


def list_findings(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What the class page keeps of a record that has been checked. A baseline is nobody's work."""
    return [] if "episodes" in record else [vars(block) for block in _findings(record)]


def class_report(record: ClassRecord, exercises: Sequence[str]) -> Report:
    rows, students = [entry["row"] for entry in record["submissions"]], record["students"]
    results = Counter(row["result"] for row in rows)
    question = tr("Who is missing, who failed, and whose work needs a look?")
    answer = tr(
        "{reproduced} reproduced, {digest_only} digest only, {failed} failed. Reproduced means "
        "that a rerun gave the same results; digest only, that no rerun was possible.",
        **{result: results[result] for result in RESULTS},
    )
    summary: list[Block] = [
        Lead(question, [answer]),
        _list_attention(record),
        _build_class_table(record),
    ]
    if marked := [student for student in students if student.get("exercises_right") is not None]:
        solved = (
            [f"{number}. {name}", str(sum(bool(student[name]) for student in marked))]
            for number, name in enumerate(exercises, 1)
        )
        summary.append(
            table("Exercise|Students who solved it, of {count}", solved, count=len(marked))
        )

    details, names = list[Block](), _get_names(record)
    for number, entry in enumerate(record["submissions"], 1):
        row, notes = entry["row"], entry["notes"]
        details += [Heading(f"{number}. {_name_submitter(row, names)}"), row["folder"]]
        details += [row["why"]] if row["why"] else []
        details += [tr("Own door: {door}.", door=row["own_door"])] if row["own_door"] else []
        details += [] if notes is None else [_note_points(notes)]
        details += [(Points if "items" in block else Table)(**block) for block in entry["findings"]]
    return Report(tr("The class's submissions"), summary, details, record)


def format_result(result: str) -> str:
    """Translate a key of RESULTS. Other text, which a teacher typed, stays as it is."""
    return tr(RESULTS[result]) if result in RESULTS else result


def _name_submitter(row: Row, names: Mapping[str, str]) -> str:
    """An ID with its name or, if the work has no ID, the end of its path."""
    if not row["student"]:
        return "/".join(PurePath(row["folder"]).parts[-2:])[-60:]
    return f"{row['student']} {names.get(row['student'], '')}".strip()


def _get_names(record: ClassRecord) -> dict[str, str]:
    return {student["student"]: student.get("name", "") for student in record["students"]}


def _list_attention(record: ClassRecord) -> Points:
    """An earlier hand-in that failed or was not rerun no longer matters, but a copy still does."""
    rows, names = [entry["row"] for entry in record["submissions"]], _get_names(record)
    current = [row for row in rows if row["latest"] != 0]
    groups = {
        tr("Missing"): [row for row in record["students"] if row["result"] == "missing"],
        tr("Failed"): [row for row in current if row["result"] == "failed"],
        tr("Same run or notes as someone else"): [row for row in rows if row["same_as"]],
        tr("Not on the roster"): [row for row in record["students"] if row.get("roster")],
        tr("Not fully checked"): [row for row in current if row["result"] == "digest_only"],
    }
    items = [
        (label, listed(dict.fromkeys(_name_submitter(row, names) for row in group)))
        for label, group in groups.items()
        if group
    ]
    if record["conflicts"]:
        items.append((tr("New values for cells that you edited"), listed(record["conflicts"])))
    return Points(items or [(tr("Needs a look"), tr("none"))])


def _build_class_table(record: ClassRecord) -> Table:
    """A column that is empty in every row is left out."""
    rows, names = [entry["row"] for entry in record["submissions"]], _get_names(record)
    numbers = {row["folder"]: str(number) for number, row in enumerate(rows, 1)}
    cells = (
        [
            str(number),
            _name_submitter(row, names),
            format_result(row["result"]),
            tr("earlier") if row["latest"] == 0 else "",
            "" if row["exercises_right"] is None else str(row["exercises_right"]),
            row["differs"],
            numbers.get(row["same_as"], ""),
            row["why"],
        ]
        for number, row in enumerate(rows, 1)
    )
    whole = table("Row|Student|Result|Hand-in|Exercises right|Differs in|Same as row|Why", cells)
    columns = [column for column in zip(whole.header, *whole.rows, strict=True) if any(column[1:])]
    return Table(
        [column[0] for column in columns], list(zip(*(c[1:] for c in columns), strict=True))
    )
