"""A pipeline run's report: the text, its size after each stage, and what was removed."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.figure"]

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

from matplotlib.figure import Figure

from lab10.i18n import clauses, listed, msgid, sentences, tr
from lab10.observe.account import PipelineRecord, Removal, no_match
from lab10.output.blocks import (
    Block,
    Heading,
    Lead,
    Point,
    Points,
    Report,
    Verbatim,
    point,
    run_line,
    table,
)
from lab10.output.style import Picture, draw_bars, label

REMOVALS_SHOWN = 60
STAGES = (msgid("raw"), msgid("whitelist"), msgid("denoise"), msgid("structure"), msgid("truncate"))
REASONS = {
    "unnamed": msgid("not named, so stopped by the whitelist"),
    "empty": msgid("no value"),
    "gap": msgid("a list item with no value"),
    "private": msgid("its key starts with _"),
    "deep": msgid("nested too deep, so summarised"),
    "terminal": msgid("terminal codes or redraws"),
    "binary": msgid("binary data, so described"),
}
HOW_IT_MISLEADS = {
    "json": msgid(
        "An error can arrive as an ordinary reply, a list may be one batch of many, and a value "
        "can be old by the time it is read."
    ),
    "csv": msgid(
        "A cell has no unit and no date. A blank is not 0, and the first rows are not a fair "
        "sample of the rest."
    ),
    "html": msgid(
        "Anyone can write it. It can hide instructions in its text, and what its scripts would "
        "have added is missing."
    ),
    "text": msgid("If you read only one page, you can miss an exception that is on another page."),
    "pdf": msgid(
        "Columns and tables can come out in the wrong order, and a scanned page gives no text."
    ),
    "log": msgid("It can begin well and end in failure. Read the end and the exit code first."),
}


def pipeline_report(record: PipelineRecord) -> Report:
    settings, findings = record["settings"], [*_findings(record)]
    question = tr("An agent can read only so much. How much of this input reaches it?")
    stages = tr(
        "The input passes four stages. The whitelist keeps only what you named, denoise drops "
        "clutter, structure writes it as short text, and truncate cuts that into pages."
    )
    summary: list[Block] = [
        Lead(question, [sentences(sentence for _, sentence in findings[:2]), stages]),
        _stages_figure(sizes := cast(dict[str, int], record["account"]["sizes"])),
        Points(findings),
        Heading(tr("The text")),
        Verbatim(record["text"]),
    ]
    removed = _removal_blocks(record["account"]["removed"])
    details: list[Block] = [
        Heading(tr("What was removed")),
        table("After|Characters", ([tr(stage), f"{sizes[stage]:,}"] for stage in STAGES)),
        *removed,
        *run_line(record),
    ]
    title = tr("What an agent sees of {source}", source=settings["source"])
    names = listed(settings["fields"]) or tr("the whole text")
    changed = tr("Named: {names}. Budget: {max_chars:,} characters.", names=names, **settings)
    if find := settings.get("find"):
        changed = sentences([changed, tr('Searched for "{text}".', text=find)])
    return Report(title, summary, details, record, changed=changed)


def _findings(record: PipelineRecord) -> Iterator[Point]:
    """The first two are the report's answer."""
    settings, account = record["settings"], record["account"]
    sizes = account["sizes"]
    yield point("Size", "{raw:,} characters came in, and {truncate:,} go to the agent.", **sizes)
    if settings["page"] > account["pages"]:
        paging = msgid("There is no page {page:,}; the last is {pages:,}.")
    elif account["pages"] > 1:
        paging = msgid(
            "This is page {page:,} of {pages:,}. The whole text has {structure:,} characters."
        )
    else:
        paging = msgid("The text fits on one page.")
    yield point("Pages", paging, page=settings["page"], pages=account["pages"], **account["sizes"])
    for name in account["unmatched"]:
        yield tr("Not found"), no_match(**name)
    yield point("How this kind of input misleads", HOW_IT_MISLEADS[settings["kind"]])


def _removal_blocks(removed: list[Removal]) -> Iterator[Block]:
    if not removed:
        yield tr("The whitelist and denoise stages removed nothing.")
        return
    rows = (
        [row["field"] or "-", tr(REASONS[row["reason"]]), f"{row['count']:,}"]
        for row in removed[:REMOVALS_SHOWN]
    )
    yield table("Field|Why|Times", rows)
    if len(removed) > REMOVALS_SHOWN:
        yield tr("The record lists {count:,} more.", count=len(removed) - REMOVALS_SHOWN)
    yield tr("The run folder holds no key or value that the whitelist removed.")


def _stages_figure(sizes: dict[str, int]) -> Picture:
    def draw(figure: Figure) -> None:
        lengths = [sizes[stage] for stage in STAGES]
        draw_bars(figure, [*map(label, STAGES)], lengths, label("characters after the stage"), ",")

    savings = {stage: sizes[before] - sizes[stage] for before, stage in pairwise(STAGES)}
    most = max(savings.values())
    best = listed(tr(stage) for stage in savings if savings[stage] == most)
    title = (
        tr("The largest cut: {stages}", stages=best) if most > 0 else tr("No stage made it shorter")
    )
    caption = tr(
        "Characters after each stage: {sizes}. Fields count as compact JSON until the structure "
        "stage writes them as text.",
        sizes=clauses(f"{tr(stage)} {sizes[stage]:,}" for stage in STAGES),
    )
    return Picture("stage-sizes.png", title, caption, 2.2, draw)
