"""Write a PDF page as a web page is written, from the positions of its characters and rules."""

import ctypes
import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice, pairwise
from statistics import mode
from typing import Any, NamedTuple

from lab10.limits import MAX_ITEMS
from lab10.observe.documents import DATA_ROW, HEADER_ROW
from lab10.observe.html_text import (
    LONGEST_REPEATED_CELL,
    NUMBER_END,
    format_script,
    resolve_markers,
)

TOLERANCE = 2.5  # in points: the thickest rule, and the widest gap between rules that touch


@dataclass(slots=True)
class Char:
    text: str
    prefix: str  # the space or line break before it
    x: float  # the center
    y: float  # the baseline
    size: float
    script: str = ""  # "^" or "_"
    is_struck: bool = False


class Rule(NamedTuple):
    offset: float  # y for a horizontal line, x for a vertical one
    start: float
    end: float

    def spans_position(self, position: float) -> bool:
        return self.start - TOLERANCE <= position <= self.end + TOLERANCE


class Table(NamedTuple):
    xs: list[float]  # the grid, in ascending order
    ys: list[float]
    horizontal: list[Rule]
    vertical: list[Rule]
    chars: list[Char]

    def contains_char(self, char: Char) -> bool:
        return self.xs[0] < char.x < self.xs[-1] and self.ys[0] < char.y + 1 < self.ys[-1]


def extract_lines(api: Any, page: Any) -> list[str]:
    """Return the lines in PDFium's order. A table stands where its first character does."""
    text_page, matrix, angles = page.get_textpage(), api.FS_MATRIX(a=1), [0]
    for index in range(0, char_count := text_page.count_chars(), char_count // 50 + 1):
        api.FPDFText_GetMatrix(text_page, index, matrix)
        angles.append(round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4 * 90)
    if (angle := mode(angles)) != page.get_rotation():
        page.set_rotation(angle)  # PDFium orders text as the page is displayed
        text_page = page.get_textpage()
    rotation = 1j ** (-angle // 90)  # points are complex numbers; this factor makes them upright
    chars = list(_read_chars(api, text_page, rotation))
    segments = list(islice(_read_segments(api, page, rotation), MAX_ITEMS))
    horizontal = _merge_segments((a.imag, b.imag, a.real, b.real) for a, b in segments)
    vertical = _merge_segments((a.real, b.real, a.imag, b.imag) for a, b in segments)
    _mark_scripts(chars)
    tables = _find_tables(_mark_strikes(chars, horizontal), vertical)
    blocks: list[tuple[Table | None, list[Char]]] = []
    for table, group in groupby(
        chars, lambda c: next((t for t in tables if t.contains_char(c)), None)
    ):
        block = table.chars if table else []
        if not block:
            blocks.append((table, block))
        block += group
    parts = (_format_table(table) if table else _format_chars(block) for table, block in blocks)
    return [line for part in parts for line in part]


def _read_chars(api: Any, text_page: Any, rotation: complex) -> Iterator[Char]:
    x, y, box, matrix = ctypes.c_double(), ctypes.c_double(), api.FS_RECTF(), api.FS_MATRIX()
    left, bottom, right, top = text_page.page.get_bbox()
    handle, prefix, previous_run, size = text_page.raw, "", None, 0.0
    for index in range(text_page.count_chars()):
        text = chr(min(api.FPDFText_GetUnicode(handle, index), 0x10FFFF))
        if text.isspace() or text < "\x02":
            prefix = "\n" if text in "\r\n" else prefix or " "
            continue
        api.FPDFText_GetLooseCharBox(handle, index, box)
        if box.right < left or box.left > right or box.top < bottom or box.bottom > top:
            continue
        api.FPDFText_GetCharOrigin(handle, index, x, y)
        baseline = (complex(x.value, y.value) * rotation).imag
        if previous_run != (previous_run := (baseline, box.top)):  # most characters skip this
            api.FPDFText_GetMatrix(handle, index, matrix)
            size = abs(api.FPDFText_GetFontSize(handle, index) * complex(matrix.c, matrix.d))
        center = complex(box.left + box.right, box.bottom + box.top) / 2 * rotation
        is_hyphen = text == "\x02"  # PDFium's code for a hyphen and the line break after it
        yield Char("-" if is_hyphen else text, prefix, center.real, baseline, size)
        prefix = "\n" if is_hyphen else ""


def _read_segments(api: Any, page: Any, rotation: complex) -> Iterator[tuple[complex, complex]]:
    """Yield the straight segments of the stroked paths, and of the thin filled ones."""
    x, y, is_stroked = ctypes.c_float(), ctypes.c_float(), ctypes.c_int()
    for path in page.get_objects([api.FPDF_PAGEOBJ_PATH]):
        api.FPDFPath_GetDrawMode(path, ctypes.c_int(), is_stroked)
        matrix, container = path.get_matrix(), path
        while container := container.container:
            matrix = matrix.multiply(container.get_matrix())
        subpaths: list[list[complex]] = [[]]
        for index in range(api.FPDFPath_CountSegments(path)):
            segment = api.FPDFPath_GetPathSegment(path, index)
            api.FPDFPathSegment_GetPoint(segment, x, y)
            if api.FPDFPathSegment_GetType(segment) != api.FPDF_SEGMENT_LINETO:
                subpaths.append([])
            subpaths[-1].append(complex(*matrix.on_point(x.value, y.value)) * rotation)
        for points in subpaths:
            sides = [(a, b) for a, b in pairwise(points) if a != b]
            long_sides = [(a, b) for a, b in sides if abs(a - b) > TOLERANCE]
            if is_stroked.value or long_sides != sides:
                yield from long_sides


def _merge_segments(segments: Iterable[tuple[float, float, float, float]]) -> list[Rule]:
    """Join the collinear segments that touch. Each has two offsets, and then two positions."""
    rules: list[Rule] = []
    parallel = (Rule(round(a, 1), *sorted(ends)) for a, b, *ends in segments if abs(a - b) < 0.5)
    for rule in sorted(parallel):
        if rules and rules[-1].offset == rule.offset and rules[-1].spans_position(rule.start):
            rules[-1] = rules[-1]._replace(end=max(rules[-1].end, rule.end))
        else:
            rules.append(rule)
    return rules


def _mark_scripts(chars: list[Char]) -> None:
    """Mark each character that is smaller than the text beside it, and off its baseline."""
    base = None
    for previous, char in pairwise(chars):
        base = base if base and previous.script else previous
        em = base.size or 1
        rise, gap = (char.y - base.y) / em, (char.x - previous.x) / em
        if abs(rise) < 0.65 and -1 < gap < 1.2:
            is_drop_cap = char.size < 0.45 * base.size and not char.text.isdigit()
            if char.size < 0.9 * base.size and abs(rise) > 0.1 and not is_drop_cap:
                char.script = "^" if rise > 0 else "_"
                char.y, char.size = base.y, base.size  # it shares its base's strikethrough and cell
            if char.script != previous.script and char.prefix:  # PDFium may see a new line here
                char.prefix = " " if gap > 0.6 else ""


def _mark_strikes(chars: list[Char], horizontal: list[Rule]) -> list[Rule]:
    """Mark the characters that a rule strikes out, and return the rules that cross no text."""
    crossed, offsets = defaultdict(list), [rule.offset for rule in horizontal]
    for char in chars if horizontal else ():
        low, high = (bisect(offsets, char.y + ratio * char.size) for ratio in (0.15, 0.5))
        for rule in horizontal[low:high]:
            if rule.start < char.x < rule.end:
                crossed[rule].append(char)
    for rule, run in crossed.items():
        if min(run[0].x - rule.start, rule.end - run[-1].x) < 1.5 * run[0].size:  # not a gridline
            for char in run:
                char.is_struck = True
    return [rule for rule in horizontal if rule not in crossed]


def _find_tables(horizontal: list[Rule], vertical: list[Rule]) -> list[Table]:
    """Return the connected grids of at least 2 x 2 cells. An inner one precedes its container."""
    grids: list[tuple[set[Rule], list[Rule]]] = []
    for rule in vertical:
        rows = {
            row
            for row in horizontal
            if row.spans_position(rule.offset) and rule.spans_position(row.offset)
        }
        columns = [rule]
        for grid in [grid for grid in grids if not rows.isdisjoint(grid[0])]:
            grids.remove(grid)
            rows, columns = rows | grid[0], columns + grid[1]
        grids += [(rows, columns)] if rows else []
    tables = [Table(_build_axis(v, h), _build_axis(h, v), list(h), v, []) for h, v in grids]
    tables = [table for table in tables if len(table.xs) > 2 and len(table.ys) > 2]
    return sorted(tables, key=lambda table: table.xs[-1] - table.xs[0])


def _build_axis(rules: Iterable[Rule], crossing: Iterable[Rule]) -> list[float]:
    """Return the offsets of `rules`, a double line as one. The outer borders may be undrawn."""
    ends = [end for rule in crossing for end in rule[1:]]
    offsets = sorted([-math.inf, min(ends), max(ends), *(rule.offset for rule in rules)])
    return [b for a, b in pairwise(offsets) if b - a > 2 * TOLERANCE]


def _format_chars(chars: list[Char]) -> list[str]:
    text = ""
    for is_struck, span in groupby(chars, lambda char: char.is_struck):
        span_text = ""
        for (script, _), group in groupby(span, lambda char: (char.script, round(char.size))):
            first, *others = group
            run = first.text + "".join(char.prefix + char.text for char in others)
            span_text += NUMBER_END + first.prefix + (format_script(script, run) if script else run)
        text += re.sub(rf"[^\s{NUMBER_END}].*", r"~~\g<0>~~", span_text) if is_struck else span_text
    # PDFium gives a character beyond U+FFFF as two UTF-16 code units.
    return resolve_markers(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _format_table(table: Table) -> Iterator[str]:
    """Yield a line for each row, from the top. A cell that spans rows is repeated in each."""
    xs, ys, horizontal, vertical, chars = table
    first_column = {round(char.y) for char in chars if char.x < xs[1] and not char.script}
    full_lines = first_column & {round(char.y) for char in chars if char.x > xs[1]}
    if len(ys) <= min(4, len(full_lines)):  # only the header and the total have rules
        size = min(char.size for char in chars)
        horizontal = horizontal + [Rule(y + size, xs[0], xs[-1]) for y in first_column]
        ys = _build_axis(horizontal, vertical)

    @cache
    def locate_cell(column: int, row: int) -> tuple[int, int, int]:
        x, y = (xs[column - 1] + xs[column]) / 2, (ys[row - 1] + ys[row]) / 2
        lefts = [bisect(xs, r.offset) - 1 for r in vertical if r.offset < x and r.spans_position(y)]
        edges = [
            0,
            len(ys) - 1,
            *(bisect(ys, r.offset) - 1 for r in horizontal if r.spans_position(x)),
        ]
        bottom, top = max(e for e in edges if e < row), min(e for e in edges if e >= row)
        return max(lefts, default=0), bottom, top

    cells = defaultdict(list)
    for char in chars:
        cells[locate_cell(bisect(xs, char.x), bisect(ys, char.y + 1))].append(char)
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    for (column, bottom, top), cell in cells.items():
        text = " ".join(_format_chars(cell)).replace("|", "\\|")
        for row in range(bottom, top):
            is_shown = row == top - 1 or len(text) <= LONGEST_REPEATED_CELL
            rows[row][column] = text if is_shown else "(as above)"
    for index, row in enumerate(sorted(rows, reverse=True)):
        line = " | ".join(rows[row].get(column, "") for column in range(len(xs) - 1))
        yield " ".join(line.split()) + (DATA_ROW if index else HEADER_ROW)
