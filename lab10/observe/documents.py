"""Sources that are text with sections, not fields: documents and command output."""

__lazy_modules__ = ["pyromark"]

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyromark

from lab10.files import decode
from lab10.i18n import tr
from lab10.limits import MAX_PARTS
from lab10.observe.terminal import as_displayed

PDF_PAGE_LEVEL = 7  # a PDF's pages are sections too, below the six levels of headings
WINDOW, LARGEST_WINDOW = 2**20, 2**24  # characters of a text that are worked on at once
HEADER_ROW, DATA_ROW = "\x1d", "\x1e"  # a reader appends one to each table row

FRONT_MATTER = re.compile(r"---\n[\w-]+:.*\n(?:.*\n){0,200}?---\n")  # settings, in YAML
HEADING_END = re.compile(r"[ \t](#+|\{#[\w-]+\})\Z")  # closing marks, or an anchor
CHAPTER = r"(?i:chapter|part|appendix) (\d+|[IVXLC]+|[A-Z])([.:] ?.{,60}| [A-Z].{,60})?"
# Chinese numbers its chapters as 第一章, and its sections as 一、. A sentence is not a heading.
NUMERAL = "[\u3007零一二三四五六七八九十百千]+"
CHINESE_NUMBER = rf"第(?:\d+|{NUMERAL})[章节回]|{NUMERAL}(?=、)"
CHINESE_HEADING = rf"(?:{CHINESE_NUMBER})([ \t\u3000、\uff1a][^。\uff1b\n]{{,30}})?"
SPACES = r"[^\S\n]*+"
PLAIN_HEADING = re.compile(  # an English chapter needs a blank line above it
    rf"(?m)^(?:(?<![^\n]\n){SPACES}(?P<english>{CHAPTER})|{SPACES}{CHINESE_HEADING}){SPACES}$"
)
NUMBERED_TITLE = re.compile(
    rf"((?:\d+|[A-Z](?=\.\d))(?:\.\d+)*+|{CHINESE_NUMBER}|(?i:chapter|part|appendix) \w+)"
    r"(?:[ .:、\uff0e\uff1a]+|(?=[\u4e00-\u9fff]))(.*)"
)

Heading = tuple[int, str, int]  # position, title and level


@dataclass(frozen=True, slots=True)
class Section:
    """A heading and the text up to the next one. Level 0 is text with no heading."""

    text: str  # it includes the line of the heading
    title: str = ""
    level: int = 0
    table_headers: Mapping[int, range] | None = None  # a row's line index -> its header's indexes

    def has_name(self, name: str) -> bool:
        """The section "7.2 Quoting" has three names: its title, "7.2" and "quoting"."""
        numbered = NUMBERED_TITLE.fullmatch(self.title)
        names = [self.title, *(numbered.groups() if numbered else ())]
        return self.level > 0 and " ".join(name.split()).casefold() in map(str.casefold, names)

    def line_batches(self) -> Iterator[list[str]]:
        """Yield the lines, many at a time. All at once, they could take gigabytes."""
        start = 0
        while (end := self.text.find("\n", start + WINDOW)) >= 0:
            yield self.text[start:end].split("\n")
            start = end + 1
        yield self.text[start:].split("\n")

    def is_ended_by(self, later: "Section") -> bool:
        if self.level == PDF_PAGE_LEVEL:
            return later.level == PDF_PAGE_LEVEL
        return later.level <= self.level


@dataclass(frozen=True)
class Text:
    sections: tuple[Section, ...]
    outline: bool = False  # if it is long, page 1 is its outline
    is_output: bool = False  # of a command: a terminal would redraw it, and page 1 is its end
    exit_code: int | None = None
    hidden_chars: int = 0  # the length of the text that a web page hides

    def joined(self) -> str:
        return "\n".join(section.text for section in self.sections)

    def map_text(self, change: Callable[[str], str]) -> "Text":
        changed = (replace(section, text=change(section.text)) for section in self.sections)
        return replace(self, sections=tuple(changed))

    def select(self, names: Sequence[str]) -> tuple["Text", list[Section]]:
        """Return the named sections with their subsections, and the sections that are left out."""
        if not names or "*" in names:
            return self, []
        chosen: dict[int, Section] = {}
        for name in names:
            named = None  # the named section that we are in
            for index, section in enumerate(self.sections):
                if named and named.is_ended_by(section):
                    named = None
                if not named and section.has_name(name):
                    named = section
                if named:
                    chosen[index] = section
        others = [section for index, section in enumerate(self.sections) if index not in chosen]
        return replace(self, sections=tuple(chosen.values()), outline=False), others


def split_sections(lines: Sequence[str], headings: Sequence[Heading]) -> tuple[Section, ...]:
    ends = [start for start, _, _ in headings[1:]] + [len(lines)]
    return tuple(
        _build_section(lines[start:end], _as_title(title), level)
        for (start, title, level), end in zip(headings, ends, strict=True)
        if start < end
    )


def _build_section(lines: Sequence[str], title: str, level: int) -> Section:
    """Replace the HEADER_ROW and DATA_ROW markers in `lines` with `Section.table_headers`."""
    table_headers, header = {}, range(0)
    for index, line in enumerate(lines):
        if HEADER_ROW in line:
            header = range(header.start if header.stop == index else index, index + 1)
        elif DATA_ROW in line:
            table_headers[index] = header
    text = re.sub(f" ?[{HEADER_ROW}{DATA_ROW}]", "", "\n".join(lines))
    return Section(text, title, level, table_headers)


def _as_title(text: str) -> str:
    return " ".join(as_displayed(text.replace("\r", " ")).split())


def read_output(text: str | bytes, exit_code: int | None = None) -> Text:
    """Read what a command printed. Page 1 is its end, where the result or the error is."""
    return Text((Section(decode(text)),), is_output=True, exit_code=exit_code)


def read_document(text: str | bytes) -> Text:
    """Read Markdown or plain text, and split it at its headings."""
    text = decode(text).replace("\r\n", "\n").replace("\r", "\n").replace("\f", "\n")
    found = sorted(islice(_headings(text), MAX_PARTS + 1))
    if len(found) > MAX_PARTS:
        raise ValueError(tr("The document has more than {limit:,} headings", limit=MAX_PARTS))
    ends = [start - 1 for start, _, _ in found] + [len(text)]
    sections = (
        Section(text[start:end], _as_title(title), level)
        for (start, title, level), end in zip([(0, "", 0), *found], ends, strict=True)
        if end >= 0
    )
    return Text(tuple(sections), outline=True)


def _headings(text: str) -> Iterator[Heading]:
    """Yield CommonMark's headings, and then the chapters of plain text, each with its offset."""
    taken = [-1]  # where each heading and each block of fenced code starts and ends
    for start, end, level in _markdown_blocks(text):
        line_start = text.rfind("\n", 0, start) + 1
        taken += [line_start, end]
        if level:
            source = text[start:end].rstrip()
            # A heading is underlined if it has several lines.
            title = source.rpartition("\n")[0] or source.lstrip("#")
            yield line_start, HEADING_END.sub("", title), level
    for match in PLAIN_HEADING.finditer(text):
        if bisect_right(taken, match.start()) % 2:
            is_chapter = match["english"] or re.match(r"\s*第\w+?[章回]", match[0])
            yield match.start(), match[0], 2 if is_chapter else 3


def _markdown_blocks(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield the start, end and level of each heading. Fenced code has level 0.

    The parser can take 50 bytes for each character, so it gets one window of text at a time.
    """
    front_matter = FRONT_MATTER.match(text)
    offset, size = front_matter.end() if front_matter else 0, WINDOW
    while offset < len(text):
        # With "?" for other letters, the parser's offsets in bytes are offsets in the text too.
        window = text[offset : offset + size].encode("ascii", "replace").decode()
        found, depth, starts = [], 0, [0, 0]
        for event, span in pyromark.events_with_range(
            window, options=pyromark.Options.ENABLE_TABLES
        ):
            tag: Any = isinstance(event, dict) and event.get("Start")
            if not tag:
                depth -= isinstance(event, dict) and "End" in event
                continue
            if depth == 0:
                starts = [starts[1], span["start"]]
            depth += 1
            if isinstance(tag, dict) and "Heading" in tag:
                found.append((span["start"], span["end"], int(tag["Heading"]["level"][1])))
            elif isinstance(tag, dict) and "Fenced" in tag.get("CodeBlock", ""):
                found.append((span["start"], span["end"], 0))
        # The window's end can cut a block, or start a false one. So the last two are read again.
        done = len(window) if offset + size >= len(text) else window.rfind("\n", 0, starts[0]) + 1
        if not done and size < LARGEST_WINDOW:
            size *= 4
            continue
        done = done or window.rfind("\n") + 1 or len(window)
        yield from ((offset + start, offset + end, n) for start, end, n in found if start < done)
        offset += done
