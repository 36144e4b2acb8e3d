"""A report is a list of plain blocks. This writes them as terminal text, Markdown or HTML.

Every string in a block is plain text. Each of the three forms escapes it in its own way.
"""

__lazy_modules__ = ["wcwidth"]

import base64
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import wcwidth

from lab10.i18n import tr, translation
from lab10.output.folders import Files, render_page, to_json
from lab10.output.style import Picture
from lab10.records import Record

LIST_MARK = re.compile(r"^\d+(?=[.)])|^(?=[-+])")  # where a paragraph would turn into a list
TERMINAL_WIDTH = 100
MIN_COLUMN_WIDTH = 24  # below this, a cell is not wrapped

Point = tuple[str, str]  # a label and its sentence


@dataclass(frozen=True)
class Lead:
    """How every report begins. The one figure that shows the answer comes next."""

    question: str
    answer: Sequence[str]  # one or two short paragraphs


@dataclass(frozen=True)
class Heading:
    """It begins a section, which runs to the next heading."""

    text: str


@dataclass(frozen=True)
class Link:
    label: str
    target: Path


@dataclass(frozen=True)
class Points:
    items: Sequence[Point]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Verbatim:
    """Text whose lines and spacing matter."""

    text: str
    hang_after: str = ""  # in HTML, a line that wraps is indented up to the end of this mark


@dataclass(frozen=True)
class Stepper:
    """A table with a row for each step. In HTML, a slider or Play goes through the rows."""

    title: str
    table: Table
    places: Sequence[float] = ()  # of each row in the figure just above, as a share of its width
    frames: Sequence[str] = ()  # for each row, the world's picture
    frame_key: str = ""  # what the pictures' characters mean


class Note(str):
    """A paragraph that explains terms or a method. A notebook leaves it out."""


# A str is a paragraph.
Block = str | Lead | Heading | Points | Table | Picture | Verbatim | Stepper | Link


@dataclass(frozen=True)
class Report:
    title: str
    summary: Sequence[Block]  # what a terminal or a notebook shows
    details: Sequence[Block]  # the files add these sections, folded
    record: Record
    extra_files: Callable[[], Files] = dict  # called only when the report is saved
    body: Sequence[Block] = ()  # the files add these sections too, unfolded, before the details
    changed: str = ""  # the settings that differ from their defaults

    @property
    def blocks(self) -> list[Block]:
        return [*self.summary, *self.body, *self.details]

    @property
    def pictures(self) -> list[Picture]:
        return [block for block in self.blocks if isinstance(block, Picture)]


class Section(NamedTuple):
    title: str
    blocks: list[Block]
    is_folded: bool


def table(header: str, rows: Iterable[Sequence[str]], /, **values: object) -> Table:
    """Make a table with a translated header, in which "|" separates the columns."""
    # The values go in after the split, so that a "|" in one of them stays text.
    return Table([name.format(**values) for name in translation(header).split("|")], list(rows))


def point(label: str, sentence: str, /, **values: object) -> Point:
    """Translate a label and its sentence, and fill in the sentence's values."""
    return tr(label), tr(sentence, **values)


def run_line(record: Record) -> list[Block]:
    """Say which run this is, if the record was saved as one."""
    if "run_id" not in record["identity"]:
        return []
    return [tr("Run {run_id}, made by {implementation}.", **record["identity"])]


def run_files(report: Report) -> Files:
    blocks = [report.changed, *report.blocks] if report.changed else report.blocks
    markdown = f"# {escape_markdown(report.title)}\n\n{to_markdown(blocks)}"
    return report_files(report) | {"result.md": markdown.encode()}


def _sections(report: Report) -> list[Section]:
    """Group the blocks under their headings. The first section has no heading."""
    sections = [Section("", [], is_folded=False)]
    first_detail = len(report.blocks) - len(report.details)
    for position, block in enumerate(report.blocks):
        if isinstance(block, Heading):
            sections.append(Section(block.text, [], is_folded=position >= first_detail))
        else:
            sections[-1].blocks.append(block)
    return sections


def report_files(report: Report, record_name: str = "record.json") -> Files:
    """Make the record's file, the figures and the HTML report."""
    pngs = {picture.name: picture.png for picture in report.pictures}
    images = {name: base64.b64encode(png).decode() for name, png in pngs.items()}
    saved = shown = to_json(report.record)
    if "q_tables" in report.record:  # they are large, and a rerun does not need them
        shown = to_json({key: value for key, value in report.record.items() if key != "q_tables"})
    sections = _sections(report)
    html = render_page("report.html", report=report, sections=sections, images=images, json=shown)
    return {
        record_name: saved.encode(),
        **pngs,
        **report.extra_files(),
        "report.html": html.replace("\r", "").encode(),
    }


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_of, blocks)) + "\n"


def _markdown_of(block: Block) -> str:
    match block:
        case str():
            return LIST_MARK.sub(r"\g<0>\\", escape_markdown(block))
        case Lead(question, answer):
            return "\n\n".join([f"**{escape_markdown(question)}**", *map(_markdown_of, answer)])
        case Link(label, target):
            # JupyterLab follows a link only if it is relative to the notebook's folder.
            near = target.relative_to(Path.cwd()) if target.is_relative_to(Path.cwd()) else target
            address = near.as_uri() if near.is_absolute() else quote(near.as_posix())
            return f"{escape_markdown(label)}{tr(': ')}[{escape_markdown(str(target))}]({address})"
        case Heading(text):
            return f"## {escape_markdown(text)}"
        case Points(items):
            pairs = (map(escape_markdown, item) for item in items)
            return "\n".join(f"- **{label}**{tr(': ')}{sentence}" for label, sentence in pairs)
        case Table(header, rows):
            lines = [header, ["---"] * len(header), *rows]
            return "\n".join(f"| {' | '.join(map(escape_markdown, line))} |" for line in lines)
        case Picture(name, title):
            title, caption = escape_markdown(title), escape_markdown(block.full_caption)
            return f"**{title}**\n\n![{title}]({name})\n\n{caption}"
        case Stepper(title, steps):
            return f"### {escape_markdown(title)}\n\n{_markdown_of(steps)}"
        case Verbatim(text):
            fence = "``" + max(re.findall("`+", text), default="`")
            return f"{fence}text\n{text}\n{fence}"


def escape_markdown(text: str) -> str:
    r"""Make Markdown show the text as it is. An underscore inside a word is already safe.

    >>> print(escape_markdown("press_far | $x$ <b>"))
    press_far \| \$x\$ \<b\>
    """
    special = r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def to_text(blocks: Iterable[Block]) -> str:
    """Write blocks for a terminal. Headings and pictures are left out."""
    pieces = []
    for block in blocks:
        match block:
            case str():
                pieces.append(_fill_text(block))
            case Lead(question, answer):
                pieces += map(_fill_text, [question, *answer])
            case Verbatim(text):
                pieces.append(text)
            case Link(label, target):
                pieces.append(f"{label}{tr(': ')}{target}")  # on one line, so that it can be copied
            case Stepper(title, steps):
                pieces += [_fill_text(title), _text_table(steps)]
            case Points(items):
                pieces.append("\n".join(_fill_text(tr(": ").join(item), "  ") for item in items))
            case Table():
                pieces.append(_text_table(block))
    return "\n\n".join(pieces)


def _text_table(table: Table) -> str:
    """Wrap the cells until the table fits. If they get too narrow, write each row as a list."""
    columns = list(zip(table.header, *table.rows, strict=True))
    widths = [max(map(wcwidth.width, column)) for column in columns]
    available = TERMINAL_WIDTH - 2 * (len(columns) - 1)
    if sum(min(width, MIN_COLUMN_WIDTH) for width in widths) > available:
        rows = (zip(table.header, row, strict=True) for row in table.rows)
        return to_text(Points([(name, cell) for name, cell in row if cell]) for row in rows)
    widths = [min(width, available) for width in widths]
    while sum(widths) > available:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in (table.header, ["-" * width for width in widths], *table.rows):
        for parts in zip_longest(*map(_wrap_text, row, widths), fillvalue=""):
            lines.append("  ".join(map(wcwidth.ljust, parts, widths)).rstrip())
    return "\n".join(lines)


def _fill_text(text: str, indent: str = "") -> str:
    return f"\n{indent}".join(_wrap_text(text, TERMINAL_WIDTH - len(indent)))


def _wrap_text(text: str, width: int) -> list[str]:
    return [text] if wcwidth.width(text) <= width else wcwidth.wrap(text, width)
