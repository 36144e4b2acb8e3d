"""Save a run, and show results in a notebook or a terminal."""

__lazy_modules__ = ["lab10.rl.records"]

import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from lab10.door.experiments import BaselineRecord
from lab10.i18n import language, tr
from lab10.output import baseline_report, reports
from lab10.output.blocks import (
    Block,
    Lead,
    Link,
    Note,
    Points,
    Stepper,
    Verbatim,
    escape_markdown,
    run_files,
    to_markdown,
    to_text,
)
from lab10.output.folders import render_page, save_baseline, save_run, stamps
from lab10.output.index import write_index
from lab10.output.style import Picture
from lab10.records import Record, SavedRun, damage_reported
from lab10.rl.records import StudyRecord
from lab10.runtime import emit, in_notebook


def present(record: Record, output: str | Path, display_result: bool) -> SavedRun:
    """Save a record with its report in a new run folder. The caller's record is not changed."""
    with damage_reported() if reports.kind_of(record) == "comparison" else nullcontext():
        record = record.copy()
        record["identity"] = record["identity"] | stamps(reports.folder_labels(record))
        report = reports.report_of(record)
        unseen = report.summary
        if display_result and in_notebook():  # the reader need not wait for the other figures
            show_blocks(report.summary, is_brief=True)
            unseen = []
        files = run_files(report)
    run_id = record["identity"]["run_id"]
    paths = save_run(output, run_id, files)
    directory = paths["report.html"].parent
    write_index(directory.parent)
    if display_result:
        show_blocks([*unseen, Link(tr("Report"), paths["report.html"])])
    return {"run_id": run_id, "directory": directory, "paths": paths, "record": record}


def present_baseline(
    folder: str | Path, door_record: BaselineRecord, study: StudyRecord
) -> BaselineRecord:
    """Save the door's branches and the paperclip study. Returns what trajectories.json holds."""
    record = door_record.copy()
    record["identity"] = record["identity"] | {"lang": language()}
    record["paperclip"] = reports.factory_summary(study)
    save_baseline(folder, reports.baseline_files(record, study))
    if in_notebook():
        show_blocks(baseline_report.baseline_links(Path(folder)))
    return record


def show(record: Record, *parts: str) -> None:
    """Show the summary of a record's report, or only some parts of the report. Nothing is saved.

    The door's baseline has the parts "branches" and "memory". A paperclip study has "rewards",
    "plans", "scores", "why", "goodhart", "learning_curves", "shortfall", "failures", "profiles",
    "heat_maps" and "divergence". In the factory it also has "economy" and "upgrades"; with
    pictures, "paths"; on a grid, "policy"; and with a learned reward, "reward_model".
    """
    blocks = reports.parts_of(record, parts) if parts else reports.summary_of(record)
    show_blocks(blocks, is_brief=not parts)


def show_blocks(blocks: Sequence[Block], is_brief: bool = False) -> None:
    """Show Markdown and figures in a notebook, and plain text anywhere else."""
    if not in_notebook():
        emit(to_text(_drop_repeats(blocks)))
        return
    for block in _select_results(_drop_repeats(blocks)) if is_brief else blocks:
        if isinstance(block, Stepper):
            _display("text/html", render_page("stepper.html", block=block), block.title)
            continue
        if isinstance(block, Picture):
            _display("text/markdown", f"**{escape_markdown(block.title)}**", block.title)
            _display("image/png", block.png, block.title)
            if not (block := block.key if is_brief else block.full_caption):
                continue
        markdown = to_markdown([block])
        if not isinstance(block, Verbatim):
            # Jupyter looks for mathematics after it has read the escapes, but not across tags.
            markdown = re.sub(r"\\[$\\]", r"<span>\g<0></span>", markdown)
        # A hosted kernel may have loaded a wcwidth that is too old to wrap text for `to_text`.
        _display("text/markdown", markdown, markdown)


def _drop_repeats(blocks: Iterable[Block]) -> Iterator[Block]:
    """Leave out each finding that the answer has already given."""
    answer = ""
    for block in blocks:
        if isinstance(block, Lead):
            answer = block.answer[0]
        if not isinstance(block, Points):
            yield block
        elif items := [item for item in block.items if tr(": ").join(item) not in answer]:
            yield Points(items)


def _select_results(blocks: Iterable[Block]) -> Iterator[Block]:
    """Leave out the question and the notes, since a notebook has its own prose."""
    parts = (block.answer if isinstance(block, Lead) else [block] for block in blocks)
    return (block for part in parts for block in part if not isinstance(block, Note))


def show_source(*functions: Callable[..., object]) -> None:
    """Show the code that really runs, so that the notebook needs no copy of it."""
    source = "\n\n".join(textwrap.dedent(inspect.getsource(function)) for function in functions)
    if in_notebook():
        _display("text/markdown", f"```python\n{source}```", "")
    else:
        emit(source)


def _display(mime_type: str, content: str | bytes, plain: str) -> None:
    bundle = {mime_type: content, "text/plain": plain}
    metadata = {mime_type: {"alt": plain, "width": 640}} if mime_type == "image/png" else {}
    sys.modules["IPython.display"].display(bundle, metadata=metadata, raw=True)
