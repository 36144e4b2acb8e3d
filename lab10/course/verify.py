"""Mark what was handed in: run it again, and compare the results. No student's code is run."""

import hashlib
import html
import io
import json
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lab10 import validate
from lab10.course.compare import compare_runs, read_notes
from lab10.course.exercises import EXERCISES, is_right
from lab10.course.hand_in import find_own_door, hand_in_record
from lab10.course.rerun import (
    DigestOnly,
    build_user_code_caveat,
    rerun_default_study,
    rerun_door,
    rerun_study,
    select_exact_results,
)
from lab10.course.submissions import PAGE, RECORD, STUDY_RECORD, Submission, find_submissions
from lab10.door.experiments import checked_student
from lab10.i18n import Phrase, listed, msgid, sentences, tr
from lab10.limits import MAX_CELLS, MAX_RUNS
from lab10.migrations import (
    drop_rejudged,
    explains_difference,
    has_same_learners,
    may_hide_own_reward,
    upgraded,
)
from lab10.output.course_reports import CLASS, Marked, Row, list_findings, own_door_text
from lab10.output.folders import BASELINE_RECORD, Q_TABLES, Files
from lab10.output.reports import factory_summary
from lab10.records import IMPLEMENTATION, Place, Record, differences
from lab10.rl.records import unpack_q_tables

NUMBER_COLUMNS = ("exercises_right", *EXERCISES, "latest")
TEXT_COLUMNS = ("result", "folder", "run", "differs", "why", "notes", "student", "same_as")
COLUMNS = (*TEXT_COLUMNS, "own_door", *NUMBER_COLUMNS, "time_utc", "kind", "id", "fingerprints")
DOWNLOAD_COUNTER = re.compile(r" ?[(\uff08]\d+[)\uff09]")  # as in "homework (1).zip"
# These keys of `identity` describe one saving of a record, or are sentences. They are not results.
STAMPS = ("run_id", "generated_at_utc", "lang", "source_digest", "implementation")
NOT_RESULTS = (*STAMPS, "goal", "assumptions")

DESCRIPTIONS = ("contradiction", "step_reward", "settlement", "guard")

Caveats = list[DigestOnly]  # what could not be checked


class Failed(Exception):
    """The submission is not what it claims to be."""


def mark_submissions(paths: Iterable[str | Path], ignored: Iterable[Path] = ()) -> list[Marked]:
    """Mark each submission at or below the paths. One that is found twice is marked once."""
    entries, ignored = [], {path.resolve() for path in ignored}
    locations = defaultdict[str, set[str]](set)  # by content
    for submission in find_submissions(paths):
        if submission.problem and Path(os.path.realpath(submission.place)) in ignored:
            continue
        row, record = _read_submission(submission)
        # Work that names no student is known by its location too, since it may be a copy.
        location = "" if row["student"] else DOWNLOAD_COUNTER.sub("", submission.place)
        if row["kind"] == CLASS or location in (seen := locations[row["id"]]):
            continue
        seen.add(location)
        row["id"] += f"-{len(seen)}" * (len(seen) > 1)
        entries.append(_judge_record(row, record, submission.files))
    return entries


def _read_submission(submission: Submission) -> tuple[Row, Any]:
    """Return a row with what the submission claims to be, and its record if it has one."""
    row: Row = dict.fromkeys(COLUMNS, "") | dict.fromkeys(NUMBER_COLUMNS)
    row |= {"result": "failed", "folder": submission.place, "why": submission.problem}
    files, content = submission.files, submission.checksum
    try:
        if submission.problem:
            raise Failed(submission.problem)
        text = files.get(BASELINE_RECORD) or files.get(RECORD)
        if not (record := json.loads(text) if text else record_in_page(files[PAGE])):
            raise Failed(tr("This page holds no record of the lab, or it was cut short."))
        # The record, and not the file, is the content: a browser may have saved the page again.
        content = json.dumps(record | {"q_tables": None}, sort_keys=True)
        identity = record["identity"]
        notes = " ".join(filter(None, read_notes(record.get("notes", ()))))
        row |= {"student": _student_of(record), "notes": notes, "kind": str(identity["kind"])[:100]}
        row["time_utc"] = str(identity.get("generated_at_utc", ""))[:26].replace("T", " ")
        row["run"], row["fingerprints"] = _short_name(record), _compute_fingerprints(record, notes)
    except Exception as error:
        row["why"], record = _explain_failure(error), None
    row["id"] = "s" + _hash_text(content)  # the letter keeps a spreadsheet from reading a number
    return row, record


def _judge_record(row: Row, record: Any, files: Files) -> Marked:
    entry: Marked = {"row": row, "notes": None, "findings": []}
    caveats: Caveats = []
    try:
        if record:
            if "notes" in record:
                entry["notes"] = list(map(validate.printable, read_notes(record["notes"])))
            fresh = _reproduce_all(record, files, caveats)
            entry["findings"], runs = list_findings(fresh), fresh.get("runs", [fresh])
            row["differs"] = listed(fresh.get("differences") or ())
            row["own_door"] = own_door_text(
                {"runs": runs, "own_door": find_own_door(runs, row["student"])}
            )
            if fresh["identity"]["kind"] == "hand_in":
                row |= {name: int(fresh["exercises"][name]["right"]) for name in EXERCISES}
                row["exercises_right"] = sum(row[name] for name in EXERCISES)
            row["result"] = "digest_only" if caveats else "reproduced"
            row["why"] = sentences(dict.fromkeys(map(str, caveats)))
    except Exception as error:
        row["why"] = _explain_failure(error)
    row |= {key: validate.printable(value) for key, value in row.items() if isinstance(value, str)}
    return entry


def _explain_failure(error: Exception) -> str:
    """An edited record can be broken in any way."""
    cause = f"{type(error).__name__}: {error}"[:200]
    is_known = isinstance(error, Failed)
    return str(error) if is_known else tr("It cannot be read or run again: {error}", error=cause)


def record_in_page(page: bytes) -> Any:
    """Read the record with which one of the lab's pages ends. Any other page gives None."""
    shown = page.rpartition(b"<pre")[2].partition(b">")[2].partition(b"</pre>")[0]
    with suppress(ValueError, LookupError, TypeError):
        if (record := json.loads(html.unescape(shown.decode())))["identity"]["lab"] == "LAB10":
            return record
    return None


def _student_of(record: Any) -> str:
    runs = record.get("runs", [record])
    ids = [record.get("student"), *(run.get("settings", {}).get("id") for run in runs)]
    return str(next(filter(None, ids), ""))[:100]


def _short_name(record: Any) -> str:
    identity = record["identity"]
    if "intervention" in identity:
        return f"{identity['truth_selected_by_experimenter']} + {identity['intervention']}"
    if identity["kind"] == "door_mystery":
        return f"mystery {record['settings']['id']}: {record['total_cost']:g}"
    if "runs" in record:
        return " / ".join(map(_short_name, record["runs"]))
    return "baseline" if "episodes" in record else str(identity["kind"])


def _compute_fingerprints(record: Any, notes: str) -> str:
    """Hash the run IDs and the notes. Equal experiments prove no copying, but equal run IDs do."""
    fingerprints = {
        "run": [record["identity"].get("run_id")],
        "compared run": [run["identity"].get("run_id") for run in record.get("runs", ())],
        "notes": [re.sub(r"\W", "", validate.normalize(notes))],
    }
    texts = (f"{kind} {v}" for kind, values in fingerprints.items() for v in values[:MAX_RUNS] if v)
    return " ".join("f" + _hash_text(text) for text in texts)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


# The results


def _reproduce_all(record: Any, files: Files, caveats: Caveats) -> Any:
    if "paperclip" not in record:
        study = fresh = _reproduce(record, caveats)
    else:  # the baseline, whose page lacks the study's record but implies its default settings
        if STUDY_RECORD in files:
            study = _reproduce(json.loads(files[STUDY_RECORD]), caveats)
        elif has_same_learners(record):
            study = rerun_default_study()
        else:
            study = {}
            caveats.append(DigestOnly(tr("The baseline's study is not in this page.")))
        summary = factory_summary(study) if study else record["paperclip"]
        fresh = {**rerun_door(upgraded(record)), "paperclip": summary}
        _require_same(record, upgraded(record), fresh)
    # A study that was not rerun may have no Q-tables in its record.
    for name in (name for name in files if name.endswith(Q_TABLES) and "q_tables" in study):
        if not _same_tables(_q_tables_in(files[name]), unpack_q_tables(study)):
            raise Failed(tr("{name} is not what the record gives.", name=name))
    return fresh


def _reproduce(saved: Any, caveats: Caveats) -> Any:
    """Make a record again from the call that it stores, and check that the results are the same.

    If it cannot be made again, add the reason to `caveats`, and return it as it is.
    """
    record = upgraded(saved)
    kind, runs = record["identity"]["kind"], record.get("runs", ())
    fresh: Any
    if "runs" in record:
        validate.at_most("The number of runs", len(runs), MAX_RUNS)
        if any("runs" in run for run in runs):
            raise _differs_at(("runs",))
        reruns = [_reproduce(run, caveats) for run in saved["runs"]]
        is_hand_in = kind == "hand_in"
        fresh = (
            _mark_hand_in(record) if is_hand_in else compare_runs(runs[0], runs[1], record["notes"])
        )
        _require_same(saved, record, fresh)
        return fresh | {"runs": reruns}
    try:
        if kind == "observation_pipeline":
            raise DigestOnly(tr("A pipeline run holds no copy of its input."))
        if kind.startswith("paperclip_"):
            return _reproduce_study(saved)
    except DigestOnly as reason:
        caveats.append(reason)
        return record
    if "paperclip" in record:  # a baseline inside a hand-in
        return _reproduce_all(saved, {}, caveats)
    fresh = rerun_door(record)
    _require_same(saved, record, fresh)
    return fresh


def _reproduce_study(saved: Any) -> Any:
    record = upgraded(saved)
    fresh, caveat = rerun_study(record)
    try:
        if not caveat:
            _require_same(saved, record, fresh)
            return fresh
        _require_same(saved, select_exact_results(record), select_exact_results(fresh))
    except Failed:
        if may_hide_own_reward(saved, fresh):
            raise build_user_code_caveat() from None
        if caveat or (release := saved["identity"]["implementation"]) == IMPLEMENTATION:
            raise
        _require_same(saved, drop_rejudged(record), drop_rejudged(fresh))
        message = msgid("Its verdicts or curves differ, which {release} may have judged otherwise.")
        caveat = DigestOnly(tr(message, release=release))
    raise caveat


def _mark_hand_in(record: Any) -> Record:
    student = checked_student(record["student"])
    exercises = {name: dict(record["exercises"][name]) for name in EXERCISES}
    for name, answer in exercises.items():
        answer["right"] = is_right(name, answer["results"], student)
    return hand_in_record(student, exercises, record["runs"], record["notes"])  # type: ignore[arg-type]


def _require_same(saved: Any, record: Any, fresh: Any) -> None:
    """`record` is `saved` after its upgrade, or a part of that."""
    if "q_tables" in record and not _same_tables(unpack_q_tables(record), unpack_q_tables(fresh)):
        raise _differs_at(("q_tables",))
    for path, old, new in differences(record | {"q_tables": 0}, fresh | {"q_tables": 0}):
        is_stamp = path[0] == "identity" and path[1] in NOT_RESULTS
        is_wording = _is_description(path) and type(old) is type(new) is str
        if not (is_stamp or is_wording or explains_difference(saved, path, old)):
            raise _differs_at(path)


def _is_description(path: Place) -> bool:
    """Whether the entry describes a rule or an error. A step's `guard` is a result instead."""
    return path[-1] in DESCRIPTIONS and "replays" not in path[2:]


def _differs_at(place: Place) -> Failed:
    where = ".".join(map(str, place))[:200]
    return Failed(tr("A rerun differs from the record at {where}.", where=where))


def _q_tables_in(content: bytes) -> dict[str, Any]:
    size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    validate.at_most(Phrase("The bytes in {name}", name=Q_TABLES), size, 8 * MAX_CELLS)
    saved = np.load(io.BytesIO(content))  # this refuses pickles, so a file cannot run code
    return dict(zip(saved["designs"].tolist(), saved["q"], strict=True))


def _same_tables(saved: Mapping[str, Any], fresh: Mapping[str, Any]) -> bool:
    return saved.keys() == fresh.keys() and all(np.allclose(saved[n], fresh[n]) for n in fresh)
