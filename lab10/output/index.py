"""The page that lists the runs in an output folder, each with its settings and its result."""

import html
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from lab10.output.folders import render_page, save_file

INDEX = "index.html"
INDEX_MARK = b'<meta name="generator" content="LAB10 index">'
TIME_IN_NAME = re.compile(r"__(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\.\d+)Z__[0-9a-f]{8}$")
HEAD_BYTES = 8000  # a report's title and description are within these


class Entry(NamedTuple):
    exact_time: str  # a folder that was renamed has none
    folder: str
    title: str
    changed: str
    result: str

    @property
    def time(self) -> str:
        return self.exact_time.partition(".")[0]

    @property
    def link(self) -> str:
        return f"{quote(self.folder)}/report.html"


def write_index(folder: Path) -> None:
    """Write the index, unless the user has a page of that name."""
    with suppress(OSError):  # the runs are already saved, and matter more
        if (folder / INDEX).exists() and INDEX_MARK not in (folder / INDEX).read_bytes():
            return
        written = None
        while (reports := _reports_in(folder)) != written:  # another run may be saved meanwhile
            runs = sorted(map(_entry, reports), reverse=True)
            save_file(folder / INDEX, render_page(INDEX, runs=runs).encode())
            written = reports


def _reports_in(folder: Path) -> set[Path]:
    paths = (path / "report.html" for path in folder.iterdir() if not path.name.startswith("."))
    return {path for path in paths if path.is_file()}


def _entry(report: Path) -> Entry:
    """Read the head of a report, which is much quicker than reading its record."""
    head = ""
    with suppress(OSError), report.open("rb") as file:
        head = file.read(HEAD_BYTES).decode(errors="replace")

    def find(pattern: str) -> str:
        return html.unescape(found[1]) if (found := re.search(pattern, head)) else ""

    name = report.parent.name
    time = TIME_IN_NAME.search(name)
    return Entry(
        exact_time=time.expand(r"\1-\2-\3 \4:\5:\6\7") if time else "",
        folder=name,
        title=find("<title>([^<]*)<") or name,
        changed=find('<meta name="changed" content="([^"]*)"'),
        result=find('<meta name="description" content="([^"]*)"'),
    )
