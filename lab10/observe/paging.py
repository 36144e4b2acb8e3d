"""Helpers for `truncate`: put the lines in order, fill pages with them, and outline a document."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from operator import itemgetter
from typing import NamedTuple

from lab10.i18n import msgid, tr, translation
from lab10.observe.documents import PDF_PAGE_LEVEL
from lab10.observe.fields import QUOTED
from lab10.observe.layout import Block, Fields, Layout, Passage, Table

CUT = "…"


class Count(NamedTuple):
    """What a page's notice counts, such as "3 of 20 records"."""

    message: str
    shown: int
    total: int

    def text(self, lang: str) -> str:
        if not self.total:
            return ""
        return translation(self.message, lang).format(shown=self.shown, total=self.total)


class Page(NamedTuple):
    text: str
    contents: Count


class Line(NamedTuple):
    text: str
    position: int  # of its block in the whole text
    header: str = ""  # it stands above the line, on whichever page the line lands
    label: str = CUT  # it starts each later piece, if the line must be split
    is_counted: bool = False  # true for the first line of a record, and each line of a passage


def count_for(layout: Layout, shown: int) -> Count:
    """Count a passage in lines, and other data in records."""
    if passage := layout.passage:
        total = passage.line_count
        if passage.end_first:
            message = msgid("{shown} of {total} lines (page 1 is the end), ")
        else:
            message = msgid("{shown} of {total} lines, ")
    else:
        total = sum(len(block.labels) for block in layout.blocks if isinstance(block, Table))
        message = msgid("{shown} of {total} records, ")
    return Count(message, min(shown, total), total)


# Filling pages


@dataclass
class PageBuilder:
    groups: dict[tuple[int, str], list[str]] = field(default_factory=dict)  # by position and header
    used: int = 0
    shown: int = 0

    def overhead(self, line: Line) -> int:
        """What a line costs beyond its text: its line break, and its header if that is new here."""
        is_new = line.header and (line.position, line.header) not in self.groups
        return len(line.header) + 2 if is_new else 1

    def add(self, line: Line) -> None:
        self.used += self.overhead(line) + len(line.text)
        self.shown += line.is_counted
        self.groups.setdefault((line.position, line.header), []).append(line.text)

    def text(self, backwards: bool) -> str:
        """Join the lines in the order of the whole text, not in the order they were added."""
        lines = []
        for (_, header), group in sorted(self.groups.items(), key=lambda item: item[0][0]):
            lines += [header, *(reversed(group) if backwards else group)]
        return "".join(line + "\n" for line in lines if line)


def fill_pages(layout: Layout, room: int, lang: str) -> Iterator[Page]:
    """Yield pages of at most `room` characters. Together they hold the whole text.

    Page 1 has table rows, or records written field by field if more of those begin on it. The
    order of either form is independent of `room`, so a larger page never has fewer records.
    """
    first = next(pages := _fill_pages(layout, LineMaker(room, lang)))
    if not layout.passage and first.contents.shown < first.contents.total:
        other = next(by_field := _fill_pages(layout, LineMaker(room, lang, starts_by_field=True)))
        if other.contents.shown > first.contents.shown:
            first, pages = other, by_field
    return chain([first], pages)


def _fill_pages(layout: Layout, maker: "LineMaker") -> Iterator[Page]:
    backwards = bool(layout.passage and layout.passage.end_first)
    count, page, room = count_for(layout, 0), PageBuilder(), maker.room
    for line in maker.lines(layout):
        space_left = room - page.used - page.overhead(line)
        starts_record = line.is_counted and maker.is_first_page and not layout.passage
        if starts_record and page.shown:
            space_left = 0  # only the first record of page 1 may begin with part of a line
        must_start = starts_record and maker.starts_by_field and not page.shown
        for piece in _pieces(line, space_left, room, must_start):
            is_full = page.used + page.overhead(piece) + len(piece.text) > room
            if page.used and (is_full or line is PAGE_BREAK):
                yield Page(page.text(backwards), count._replace(shown=page.shown))
                page, maker.is_first_page = PageBuilder(), False
            if line is not PAGE_BREAK:
                page.add(piece)
    yield Page(page.text(backwards), count._replace(shown=page.shown))


# The order of the lines

LARGE_RECORD = 100  # a record with more keys than this goes on later pages, like a table
LONG_FIELD, LONG_CELL = 200, 100  # characters; a longer field or cell goes after all the rows
WHOLE_RECORDS = re.compile(rf'\[(?:{QUOTED}|[^"])*\)\]*, ')  # the start of `[(a, 1), (b, 2), ...`
PAGE_BREAK = Line("", 0)


@dataclass
class LineMaker:
    """Turns blocks into lines that suit pages of one size."""

    room: int  # on a page
    lang: str
    starts_by_field: bool = False  # page 1 writes each record field by field, not as a row
    is_first_page: bool = True
    postponed: list[Line] = field(default_factory=list)  # the long parts of records

    def lines(self, layout: Layout) -> Iterator[Line]:
        """Yield the notices, the short fields, the tables from the shortest, then long text."""
        yield from (Line(notice, len(layout.blocks)) for notice in layout.notices)
        for _, lines in sorted(self.rank_lines(layout), key=itemgetter(0)):
            yield from lines
        yield from self.postponed

    def rank_lines(self, layout: Layout) -> Iterator[tuple[tuple[int, int], Iterable[Line]]]:
        """Yield the lines of each field, table or passage, with their sort key."""
        short, medium, table, long = range(4)
        for position, block in enumerate(layout.blocks):
            if isinstance(block, Passage):
                yield (table, block.size), self.passage_lines(block, position)
                continue
            # All the entries of a large record get one key, so that they stay in their order.
            shared_key = (table, 20 * block.record_size) if block.record_size > LARGE_RECORD else ()
            if isinstance(block, Table):
                yield shared_key or (table, block.size), self.table_lines(block, position)
                continue
            for line in self.field_lines(block, position):
                if block.shared_by_rows or len(line.text) > LONG_FIELD:
                    key = long, len(line.text)
                elif len(line.text) > max(self.room // 4, 40):
                    key = medium, len(line.text)
                else:
                    key = short, block.record_size
                yield shared_key or key, [line]

    def field_lines(self, fields: Fields, position: int) -> Iterator[Line]:
        if len(fields.parent) > self.room // 4:  # too long to repeat on every page
            fields = Fields([(f"{fields.parent}.{name}", value) for name, value in fields.pairs])
        for name, value in fields.pairs:
            label = fields.line(f"{name} {tr('(continued)', self.lang)}", "")
            label = label if len(label) < self.room // 3 else CUT
            yield Line(fields.line(name, value), position, fields.header, label)

    def table_lines(self, table: Table, position: int) -> Iterator[Line]:
        for index, row in enumerate(table.rows()):
            by_field = self.is_first_page and self.starts_by_field
            width = self.room - len(table.header) - 2
            if not by_field and (cells := self.fit_row(row, table.labels[index], width)):
                yield Line("|".join(cells), position, table.header, is_counted=True)
                for column, cell in enumerate(cells):
                    if cell is not row[column]:
                        long_cell = table.cell_as_field(index, column)
                        self.postponed.extend(self.field_lines(long_cell, position))
            else:
                if self.is_first_page and not by_field:
                    yield PAGE_BREAK
                yield from self.record_lines(table.row_as_blocks(index), position)

    def fit_row(self, row: Sequence[str], number: object, width: int) -> Sequence[str]:
        """Replace each long cell with a pointer. Return no cells if the record needs many lines."""
        cells, pointer = list(row), tr("<see #{number} later>", self.lang, number=number)
        long = [i for i, cell in enumerate(row) if len(cell) > LONG_CELL]
        for i in long if len(long) < len(row) else []:
            start = WHOLE_RECORDS.match(row[i], 0, LONG_CELL)  # a list keeps its first records
            cells[i] = start[0] + pointer if start else pointer
        spare = width - len("|".join(cells))
        # A table saves nothing if its header takes half the page and only one row fits under it.
        return [] if spare < 0 or (width < self.room // 2 and spare < width // 2) else cells

    def record_lines(self, blocks: Sequence[Block], position: int) -> Iterator[Line]:
        """Write a record field by field. It counts as one record, even if it holds tables."""
        fields = (self.field_lines(b, position) for b in blocks if isinstance(b, Fields))
        lines = list(chain.from_iterable(fields))
        now = [line for line in lines if len(line.text) <= LONG_CELL] or lines[:1]
        self.postponed.extend(
            line for line in lines if len(line.text) > LONG_CELL and line is not now[0]
        )
        # A nested table has rows wherever they fit, unless it must start the record on page 1.
        inner = self if self.starts_by_field and not now else replace(self, is_first_page=False)
        tables = (inner.table_lines(b, position) for b in blocks if isinstance(b, Table))
        for index, line in enumerate(chain(now, *tables)):
            yield line._replace(is_counted=index == 0)

    def passage_lines(self, passage: Passage, position: int) -> Iterator[Line]:
        for text in passage.lines():
            line = Line(text, position, label=f"> {CUT}", is_counted=True)
            yield from reversed(list(_pieces(line, 0, self.room))) if passage.end_first else [line]


# Splitting a line that no page can hold

LONGEST_NUMBER = 40  # a longer run of digits is treated as text, so it may be cut
LONG_DIGIT_RUN = re.compile(rf"[\d.,:/+eE\\-]{{{LONGEST_NUMBER + 1}}}")
# The best places to cut.
BETWEEN_LINES = re.compile(r".*(?<!\\)\\n")
BETWEEN_WORDS = re.compile(r".*(?:\s|[\u3001\u3002\uff01\uff1b\uff1f])")
# Never cut inside a number, such as -1,234.5e-7, or inside an escape.
IN_NUMBER = re.compile(
    r"(?<=[\d.,:/+-])(?=\d)|(?<=\d)(?=[.,:/-]\d|[eE][-+]?\d)|(?<=\d[eE])(?=[-+]?\d)|(?<=[-+])(?=\.\d)"
)
IN_ESCAPE = re.compile(r"(?<=\\)|(?<=\\u)|(?<=\\u\w)|(?<=\\u\w\w)|(?<=\\u\w\w\w)")


def _pieces(line: Line, space_left: int, room: int, must_start: bool = False) -> Iterator[Line]:
    """Yield the line whole if a page can hold it, or else in pieces, starting in `space_left`."""
    width = room - len(line.header) - 1 - bool(line.header)
    if len(line.text) <= (space_left if must_start else width):
        yield line
        return
    first_width = space_left if space_left > LONGEST_NUMBER else width
    for index, text in enumerate(_wrap(line.text, line.label, first_width, width)):
        yield line._replace(text=text, is_counted=line.is_counted and index == 0)


def _wrap(line: str, label: str, first_width: int, width: int) -> Iterator[str]:
    """Split a line into pieces of at most `width` characters. Later pieces start with `label`.

    >>> list(_wrap("total: 1,234.50 and 77", "> ", 13, 16))
    ['total: …', '> 1,234.50 and …', '> 77']
    """
    start, room = 0, first_width
    while True:
        prefix = label if start else ""
        if len(prefix) + len(line) - start <= room:
            yield prefix + line[start:]
            return
        limit = start + room - len(prefix) - len(CUT)
        end = _cut_point(line, start, limit)
        if end == start and room == width:
            around = line[max(0, start - LONGEST_NUMBER) : start + LONGEST_NUMBER + 1]
            if not LONG_DIGIT_RUN.search(around):
                raise ValueError(tr("max_chars is too small to hold a notice and a whole number"))
            end = limit
        if end > start:
            yield prefix + line[start:end] + CUT
        start, room = end, width


def _cut_point(line: str, start: int, limit: int) -> int:
    """Find the best place to cut after `start`, up to `limit`. Return `start` if there is none."""
    for pattern, earliest in ((BETWEEN_LINES, (start + limit) // 2), (BETWEEN_WORDS, limit - 200)):
        if limit > start and (match := pattern.match(line, max(start, earliest), limit)):
            return match.end()
    outside_numbers = (i for i in range(limit, start, -1) if not IN_NUMBER.match(line, i))
    return next((i for i in outside_numbers if not IN_ESCAPE.match(line, i)), start)


# The outline of a long document

OUTLINE_ROOM = 540
TITLE_LENGTH = 40


class OutlineEntry(NamedTuple):
    priority: tuple[int, int]  # the lowest go in first
    position: int
    page: int
    title: str


def with_outline(passage: Passage, pages: Iterable[Page], room: int, lang: str) -> Iterator[Page]:
    """Put a first page before the others, which says where the sections begin."""
    body = list(pages)
    has_headings = len(passage.headings) > 1
    entries = sorted(_heading_entries(passage, body) if has_headings else _page_entries(body))
    title = tr("Outline of pages 2-{pages}:", lang, pages=len(body) + 1)
    title = title + "\n" if len(title) + 1 < room // 2 else ""
    room = min(room, OUTLINE_ROOM) - len(title)
    lines = {}
    for entry in entries:
        words = entry.title
        if len(words) > TITLE_LENGTH:
            words = words[: _cut_point(words, 0, TITLE_LENGTH)].rstrip() + CUT
        line = tr("p.{page} {title}", lang, page=entry.page, title=words) + "\n"
        if len(line) > room:
            break
        lines[entry.position] = line
        room -= len(line)
    text = title + "".join(lines[position] for position in sorted(lines))
    yield Page(text, Count(msgid("{shown} of {total} entries, "), len(lines), len(entries)))
    yield from body


def _heading_entries(passage: Passage, body: Sequence[Page]) -> Iterator[OutlineEntry]:
    """Prefer the highest headings, and among equal ones those of the longest sections."""
    lines_before = list(accumulate(page.contents.shown for page in body))
    next_start = [passage.line_count] * (PDF_PAGE_LEVEL + 1)  # by level
    for index, (line, title, level) in reversed(list(enumerate(passage.headings))):
        length = min(next_start[: level + 1]) - line
        next_start[level] = line
        tie_break = _spread(index) if level == PDF_PAGE_LEVEL else -length
        yield OutlineEntry((level, tie_break), index, bisect_right(lines_before, line) + 2, title)


def _page_entries(body: Sequence[Page]) -> Iterator[OutlineEntry]:
    """For a text without headings, use the first words of each page."""
    for index, page in enumerate(body):
        words = page.text.lstrip(f">{CUT} \n").partition("\n")[0]
        yield OutlineEntry((0, _spread(index)), index, index + 2, words)


def _spread(index: int) -> int:
    """A sort key that makes the first few items evenly spaced, however many are taken.

    >>> sorted(range(8), key=_spread)
    [0, 4, 2, 6, 1, 5, 3, 7]
    """
    return int(f"{index:032b}"[::-1], 2)
