"""The report of any record, and the two that join other reports: a comparison and the baseline."""

from __future__ import annotations

__lazy_modules__ = [
    "lab10.observe.account",
    "lab10.output.pipeline_report",
    "lab10.output.replay_report",
    "lab10.output.study_report",
    "lab10.output.workbench_reports",
    "lab10.rl.records",
]

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

from lab10 import validate
from lab10.door.experiments import BaselineRecord, FactorySummary
from lab10.door.records import EPISODE, DoorRecord, EpisodeRecord, Row
from lab10.i18n import glossed, listed, msgid, sentences, tr
from lab10.migrations import upgraded
from lab10.observe.account import PipelineRecord
from lab10.output import door_reports
from lab10.output.baseline_report import STUDY_FOLDER, baseline_report, branches_part, memory_part
from lab10.output.blocks import (
    Block,
    Heading,
    Lead,
    Link,
    Point,
    Points,
    Report,
    Table,
    point,
    report_files,
    run_line,
    table,
)
from lab10.output.door_episode_reports import episode_report, mystery_report
from lab10.output.door_reports import observation_text
from lab10.output.door_study_reports import fit_report, noise_report, plan_report
from lab10.output.folders import BASELINE_RECORD, Files
from lab10.output.pipeline_report import pipeline_report
from lab10.output.replay_report import replay_report
from lab10.output.study_report import get_study_parts, study_report
from lab10.output.style import Picture
from lab10.output.workbench_reports import (
    causes_report,
    goodhart_report,
    safeguards_report,
    sweep_report,
)
from lab10.records import Comparison, Record, differences
from lab10.rl.records import ReplayRecord, StudyRecord

BASELINE = "deterministic_rule_environment"  # the kind of the baseline's record


def report_of(record: Record) -> Report:
    """Build a record's report. This draws nothing, and the report keeps the record as it is."""
    build = _get_builder(kind_of(record))
    return replace(build(upgraded(record)), record=record)


def _get_builder(kind: str) -> Callable[[Any], Report]:
    """Each entry is a lambda, so that only the modules of this kind of report are loaded."""
    builders: dict[str, Callable[[], Callable[[Any], Report]]] = {
        EPISODE: lambda: episode_report,
        BASELINE: lambda: baseline_report,
        "door_mystery": lambda: mystery_report,
        "door_noise": lambda: noise_report,
        "door_plan": lambda: plan_report,
        "door_fit": lambda: fit_report,
        "comparison": lambda: _comparison_report,
        "paperclip_study": lambda: study_report,
        "paperclip_goodhart": lambda: goodhart_report,
        "paperclip_replay": lambda: replay_report,
        "paperclip_sweep": lambda: sweep_report,
        "paperclip_causes": lambda: causes_report,
        "paperclip_safeguards": lambda: safeguards_report,
        "observation_pipeline": lambda: pipeline_report,
    }
    return builders[validate.choice("kind of record", kind, builders)]()


def kind_of(record: object) -> str:
    identity = record.get("identity") if isinstance(record, dict) else None
    if not isinstance(identity, dict) or "kind" not in identity:
        raise ValueError(tr("This is not a record, such as experiment() and study() return"))
    return str(identity["kind"])


def summary_of(record: Record) -> Sequence[Block]:
    return report_of(record).summary


def parts_of(record: Record, names: Sequence[str]) -> list[Block]:
    """Build some named parts of a record's report."""
    kind, current = kind_of(record), cast(Any, upgraded(record))
    parts: Mapping[str, Callable[[], Sequence[Block]]]
    if kind == BASELINE:
        parts = {"branches": lambda: branches_part(current), "memory": lambda: memory_part(current)}
    elif kind == "paperclip_study":
        parts = get_study_parts(current)
    else:
        message = msgid(
            "This record has no part {name!r}; only the baseline and a paperclip study have parts"
        )
        raise ValueError(tr(message, name=names[0]))
    names = [validate.choice("part of this record", name, parts) for name in names]
    return [block for name in names for block in parts[name]()]


def folder_labels(record: Record) -> list[str]:
    """Choose the words with which a run folder's name begins."""
    kind, identity = kind_of(record), record["identity"]
    if kind == EPISODE:
        return [identity["truth_selected_by_experimenter"], identity["intervention"]]
    if kind.startswith("door_"):
        settings = cast(DoorRecord, record)["settings"]
        return [kind, settings.get("id") or settings["scenario"]["name"]]
    if kind.startswith("paperclip_"):
        run = cast("ReplayRecord", record)
        names = list(run["designs"])
        designs = names[0] if len(names) == 1 else f"{len(names)}-designs"
        if world := run["settings"].get("world"):
            kind = kind.replace("paperclip", world["name"])
        return [kind.removesuffix("_study"), designs, *(["stopped"] if run.get("stopped") else [])]
    if kind == "observation_pipeline":
        return ["observe", cast("PipelineRecord", record)["settings"]["source"]]
    return ["branches" if kind == BASELINE else kind]


# Two runs side by side


def _comparison_report(record: Comparison) -> Report:
    reports = list(map(report_of, record["runs"]))
    answers = (
        tr("Run {letter}: {title}", letter=letter, title=lead_of(report).answer[0])
        for letter, report in zip("AB", reports, strict=True)
    )
    what_differs = tr(": ").join(_difference_point(list(record["differences"])))
    question = tr("What differs between two runs, and how did their results change?")
    summary: list[Block] = [Lead(question, [what_differs, *answers])]
    summary += _comparison_tables(reports, record["differences"])
    no_notes = tr(
        "There are no notes. The homework asks for three sentences: which candidates fitted, what "
        "the feedback ruled out, and how the next choice changed."
    )
    summary += [Heading(tr("The student's notes")), *(record["notes"] or [no_notes])]

    body: list[Block] = []
    for letter, report in zip("AB", reports, strict=True):
        body.append(Heading(tr("Run {letter}: {title}", letter=letter, title=report.title)))
        body += nested_summary(report, letter.lower())
    return Report(tr("Two runs, side by side"), summary, run_line(record), record, body=body)


def nested_summary(report: Report, prefix: str) -> list[Block]:
    """A report's summary, to stand inside another report. Its figures get names of their own."""
    return [
        replace(block, name=f"{prefix}-{block.name}") if isinstance(block, Picture) else block
        for block in report.summary
    ]


def lead_of(report: Report) -> Lead:
    return next(block for block in report.summary if isinstance(block, Lead))


def comparison_blocks(runs: Sequence[Record], settings: Mapping[str, list[Any]]) -> list[Block]:
    """Show the settings in which two runs differ, and the findings and steps of both."""
    tables = _comparison_tables(list(map(report_of, runs)), settings)
    return [Points([_difference_point(list(settings))]), *tables]


def _comparison_tables(reports: list[Report], settings: Mapping[str, list[Any]]) -> list[Block]:
    runs, blocks = [report.record for report in reports], list[Block]()
    rows = [row for name, values in settings.items() for row in _changed_entries(name, *values)]
    if rows:
        blocks.append(table("Setting|Run A|Run B", rows))
    blocks.append(_finding_table(reports))
    if "records" in runs[0]:  # the runs have steps at a door
        columns = (map(_step_text, cast(EpisodeRecord, run)["records"]) for run in runs)
        steps = enumerate(zip_longest(*columns, fillvalue="-"), 1)
        blocks.append(table("Step|Run A|Run B", ([str(n), *cells] for n, cells in steps)))
    return blocks


def _changed_entries(name: str, a: object, b: object) -> list[list[str]]:
    """A large setting, such as a scenario, gets a row for each of its entries that changed."""
    entries = list(differences(a, b))
    if not entries or (isinstance(a, list) and len(json.dumps([a, b])) < 200):
        entries = [((), a, b)]
    rows = [
        [".".join(map(str, [name, *place])), *map(_short_value, pair)]
        for place, *pair in entries[:20]
    ]
    more = tr("and {count} more", count=len(entries) - len(rows))
    return rows + [[name, more, more]] * (len(entries) > len(rows))


def _difference_point(settings: list[str]) -> Point:
    if not settings:
        return point("What differs", "No setting. The two runs are the same experiment.")
    if len(settings) == 1:
        return point("What differs", "One setting: {names}.", names=glossed(settings[0]))
    return point(
        "What differs",
        "More than one setting: {names}. If the results differ, these runs cannot show which "
        "setting caused it.",
        names=listed(map(glossed, settings)),
    )


def findings_of(report: Report) -> Points:
    return next(block for block in report.summary if isinstance(block, Points))


def _finding_table(reports: list[Report]) -> Table:
    """Put the findings with which each report opens side by side, matched by their labels."""
    by_label: dict[str, tuple[list[str], list[str]]] = {}
    for side, report in enumerate(reports):
        for label, sentence in findings_of(report).items:
            by_label.setdefault(label, ([], []))[side].append(sentence)
    rows = ([label, *(sentences(s) or "-" for s in sides)] for label, sides in by_label.items())
    return table("Finding|Run A|Run B", rows)


def _step_text(row: Row) -> str:
    return tr(
        "{phase}: {action} gives {seen}. Weights: {weights}",
        phase=tr(door_reports.PHASES[row["phase"]]),
        action=row["action"],
        seen=observation_text(row["observation"]),
        weights=door_reports.leading_weights(row["belief_after"]),
    )


def _short_value(value: object) -> str:
    if value is None or value is ...:
        return "-"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = listed(value) or tr("none")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]} ..."


# The baseline


def factory_summary(study: StudyRecord) -> FactorySummary:
    """Pick the numbers of the paperclip study that the baseline's record repeats."""
    scores = {name: d["learned"]["owner_score"]["mean"] for name, d in study["designs"].items()}
    return {"best_owner_score": study["best_owner_score"], "learned_owner_score": scores}


def baseline_files(record: BaselineRecord, study: StudyRecord) -> Files:
    """Make the files of the baseline's folder."""
    factory = report_of(study)
    slow = "learning-curves.png", "profiles.png", "divergence.png"  # only a lone study has these
    details = [block for block in factory.details if getattr(block, "name", "") not in slow]
    factory = replace(factory, details=details)
    scores = [picture for picture in factory.pictures if picture.name == "designs.png"]
    part: list[Block] = [
        *parts_of(study, ["rewards"]),
        *scores,
        *(block for block in factory.summary if isinstance(block, Points)),
    ]
    files = report_files(baseline_report(record, part), BASELINE_RECORD)
    back = Link(tr("The whole lab's report"), Path("../report.html"))
    study_files = report_files(replace(factory, summary=[*factory.summary, back]))
    for picture in factory.pictures:  # the main report shows one of them, but it is saved once
        files.pop(picture.name, None)
    return files | {STUDY_FOLDER + name: content for name, content in study_files.items()}
