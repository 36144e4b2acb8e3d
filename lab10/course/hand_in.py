"""Put a student's exercises, runs and notes in one page, with its record inside."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lab10 import validate
from lab10.course.compare import compare_runs, read_notes, record_of
from lab10.course.exercises import EXERCISES, LAST_CHECKED, attempt, take_snapshot
from lab10.door.experiments import checked_student
from lab10.i18n import listed, msgid, tr
from lab10.limits import MAX_RUNS
from lab10.output.blocks import Link, report_files
from lab10.output.course_reports import hand_in_report, missing_parts
from lab10.output.folders import save_file, stamps, usable_folder
from lab10.output.present import show_blocks
from lab10.records import Answer, HandedIn, HandIn, Run, damage_reported, new_record


def save_hand_in(
    student: str,
    answers: Mapping[str, Any] | None,
    runs: Iterable[Run],
    notes: str | Iterable[str],
    output: str | Path,
) -> HandedIn:
    student, folder = checked_student(student), usable_folder(output)
    validate.require(isinstance(answers, Mapping | None), "answers", "a dict, by exercise", answers)
    snapshots = LAST_CHECKED
    if answers is not None:
        given_answers = dict.fromkeys(EXERCISES, ...) | dict(answers)
        snapshots = {
            validate.choice("exercise", n, EXERCISES): take_snapshot(a)
            for n, a in given_answers.items()
        }
    blank = take_snapshot(...)
    exercises = {name: attempt(name, snapshots.get(name, blank), student) for name in EXERCISES}

    with damage_reported():
        given: list[Any] = [runs] if isinstance(runs, str | Path | dict) else list(runs or ())
        given = sorted(map(record_of, given), key=lambda run: "runs" in run)
        # A comparison gives the last two runs, and its notes if there are no others.
        records = [record for run in given for record in run.get("runs", [run])]
        if not any(notes := read_notes(notes or ())) and given:
            notes = read_notes(given[-1].get("notes") or notes)
        record = hand_in_record(student, exercises, records, notes)
        record["identity"] |= stamps(["hand-in", student])
        page = report_files(hand_in_report(record))["report.html"]

    path = folder / f"{record['identity']['run_id']}.html"  # a new name each time
    save_file(path, page)
    missing = missing_parts(record)
    still = [tr("Still missing:"), *missing] if missing else [tr("Nothing is missing.")]
    if unchecked := [str(n) for n, name in enumerate(EXERCISES, 1) if name not in snapshots]:
        message = msgid("Exercises {numbers} were not run since the restart: choose Run All.")
        show_blocks([tr(message, numbers=listed(unchecked)), Link(tr("Incomplete file"), path)])
    else:
        show_blocks([Link(tr("Hand in this file"), path), *still])
    return {"path": path, "missing": missing, "record": record}


def hand_in_record(
    student: str, exercises: dict[str, Answer], runs: Sequence[Any], notes: list[str]
) -> HandIn:
    """Find the student's own door among the runs, and compare the last two of one kind."""
    validate.at_most("The number of runs", len(runs), MAX_RUNS)
    kinds = [run["identity"]["kind"] for run in runs]
    pairs = [(i, j) for j, kind in enumerate(kinds) for i in range(j) if kinds[i] == kind]
    pair = pairs[-1] if pairs else ()
    runs = [run for i, run in enumerate(runs) if i not in pair] + [runs[i] for i in pair]

    for run in runs:
        if (
            run["identity"]["kind"] == "door_mystery"
            and (owner := run["settings"]["id"]) != student
        ):
            message = msgid("One run is at the door of {owner!r}, and not of {student!r}")
            raise ValueError(tr(message, owner=owner, student=student))
    return {
        **new_record("hand_in", "hand_in"),
        "student": student,
        "exercises": exercises,
        "runs": runs,
        "own_door": find_own_door(runs, student),
        "differences": compare_runs(*runs[-2:])["differences"] if pair else None,
        "notes": notes,
    }


def find_own_door(runs: Sequence[Any], student: str) -> int | None:
    """The index of the most informative run at the student's door; among equals, the cheapest."""
    ranks = (
        (-round(run["information_gained_bits"], 6), run["total_cost"], index)
        for index, run in enumerate(runs)
        if run["identity"]["kind"] == "door_mystery" and run["settings"]["id"] == student
    )
    return min(ranks, default=(0, 0, None))[2]
