"""The command line of observe_pipeline.py."""

__lazy_modules__ = ["lab10.output.present"]

import io
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from lab10 import validate
from lab10.cli import ENCODING, VIEW_OPTIONS, Option, Options, Parser, command, open_in_browser
from lab10.files import THE_INPUT, path_of, read_bytes, read_stream
from lab10.i18n import language, tr
from lab10.observe.account import (
    PipelineRecord,
    PipelineSettings,
    list_fields,
    no_match,
    pipeline_record,
)
from lab10.observe.documents import Text
from lab10.observe.fields import QUOTED
from lab10.observe.notices import UnmatchedFieldWarning
from lab10.observe.readers import KINDS, read_source
from lab10.output.present import present
from lab10.runtime import emit, garbage_collector_paused
from observe_pipeline import observe_pipeline, observe_with_account

DESCRIPTION = "Turn a tool's raw reply into short, honest text for a language model."
OPTIONS = [
    Option(
        "--fields", "NAMES", "the fields to keep, such as a,b.c; * is any one key", repeatable=True
    ),
    Option("--section", "NAME", "a section, by heading or number; repeatable", repeatable=True),
    Option("--find", "TEXT", "keep only the records or lines that contain this text"),
    Option("--list-fields", None, "list the fields or sections that can be named"),
    Option("--max-chars", "N", "the budget for one page (default: 1500)", int),
    Option("--page", "N", "which page to show (default: 1)", int),
    Option(
        "--kind",
        "KIND",
        f"how to read the file: {', '.join(KINDS)} (default: by its name and content)",
        str.lower,
        choices=KINDS,
    ),
    ENCODING,
    Option("--output", "DIR", "also save a run folder here"),
    *VIEW_OPTIONS,
]


def run_command(argv: Sequence[str] | None) -> None:
    with command(argv) as words, garbage_collector_paused():
        options = _parse(words)
        if isinstance(sys.stdout, io.TextIOWrapper) and "PYTHONIOENCODING" not in os.environ:
            sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows may not allow Chinese
        data, settings = _read(options)
        if "list_fields" in options:
            emit("\n".join(list_fields(data)) or tr("[Empty: there are no fields or sections]"))
            return
        fields = settings["fields"]
        _require_fields(data, fields)
        max_chars, page, lang = settings["max_chars"], settings["page"], settings["lang"]
        view: dict[str, Any] = {"page": page, "find": settings.get("find"), "lang": lang}
        if "output" in options:
            text, account = observe_with_account(data, fields, max_chars, **view)
            messages = [no_match(**name) for name in account["unmatched"]]
            _save(pipeline_record(settings, text, account), options)
        else:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UnmatchedFieldWarning)
                text = observe_pipeline(data, fields, max_chars, **view)
            messages = [str(warning.message) for warning in caught]
        for message in messages:
            emit(tr("warning: {message}", message=message), sys.stderr)
        emit(text)


def _parse(words: Sequence[str]) -> Options:
    parser = Parser(DESCRIPTION)
    parser.add_argument("file", metavar="FILE", help="the tool's reply, or - for standard input")
    parser.add_options(OPTIONS)
    options = vars(parser.parse_args(words))
    if "open" in options and "output" not in options:
        raise ValueError(tr("--open needs a report to open; add --output DIR"))
    return options


def _read(options: Options) -> tuple[Any, PipelineSettings]:
    path, fields = path_of(options["file"]), _split_fields(options.get("fields", []))
    if options["file"] != "-":
        source, content = validate.printable(path.name), read_bytes(path)
    elif sys.stdin is None:
        raise ValueError(tr("There is no standard input to read"))
    else:
        source, content = "standard input", read_stream(sys.stdin.buffer, THE_INPUT)
    kind, data = read_source(
        content, path.suffix, options.get("kind"), options.get("encoding"), fields
    )
    settings: PipelineSettings = {
        "source": source,
        "kind": kind,
        "fields": fields + options.get("section", []),
        "max_chars": options.get("max_chars", 1500),
        "page": options.get("page", 1),
        "lang": language(),
    }
    if options.get("find"):
        settings["find"] = options["find"]
    return data, settings


def _split_fields(arguments: Iterable[str]) -> list[str]:
    """Split at commas outside quotes. The comma of a Chinese keyboard works too.

    >>> _split_fields(['a, b.c,"Price, USD"'])
    ['a', 'b.c', '"Price, USD"']
    """
    names = (name for text in arguments for name in re.findall(rf"(?:{QUOTED}|[^,\uff0c])+", text))
    return list(filter(None, map(str.strip, names)))


def _require_fields(data: Any, fields: list[str]) -> None:
    if fields or isinstance(data, Text):
        return
    names = list_fields(data)
    shown = names if len(names) <= 100 else [*names[:100], tr("... (see --list-fields)")]
    listed = ", ".join(shown) or tr("none")
    raise ValueError(
        tr("Name the fields to keep with --fields. Available: {listed}", listed=listed)
    )


def _save(record: PipelineRecord, options: Options) -> None:
    report = present(record, options["output"], display_result=False)["paths"]["report.html"]
    emit(tr("Report") + tr(": ") + str(report), sys.stderr)
    if "open" in options:
        open_in_browser(report)
