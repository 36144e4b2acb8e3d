"""Write a web page's elements as text, with the few marks that keep their meaning."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lab10.i18n import tr
from lab10.limits import MAX_ITEMS
from lab10.observe.documents import DATA_ROW, HEADER_ROW
from lab10.observe.html_styles import OMITTED, Node, Style, Styles, list_markers, whole_number

# Control characters that the text of a page never keeps, so we can use them as markers.
KEPT_SPACE = "\0"  # a space in preformatted text
HEADING_START = "\x1c"
NUMBER_END = "\x01"  # becomes a space between two digits: 19 dollars and 99 cents are not 1999
WORD_END = "\x02"  # becomes a space between two letters or digits
BLANKS = f" \n{KEPT_SPACE}{NUMBER_END}{WORD_END}"
MARKERS = re.compile(f"[{HEADING_START}{HEADER_ROW}{DATA_ROW}{NUMBER_END}{WORD_END}]")
ENDS = re.compile(f"[{NUMBER_END}{WORD_END}]+")
RAISED_FRACTION = re.compile(rf"\^(\d+){WORD_END}[/\u2044]_(\d+){WORD_END}")


@dataclass
class Page:
    cells_left: int  # a few cells that span many rows and columns could fill the memory
    styles: Styles = field(default_factory=dict)
    children: dict[int, list[Node]] = field(default_factory=dict)  # of shadow hosts and slots
    markers: dict[int, str] = field(default_factory=dict)  # of numbered items, by `mem_id`

    def get_children(self, node: Node) -> Iterable[Node]:
        return self.children.get(node.mem_id, node.iter(include_text=True))


class Inherited(NamedTuple):
    """What an element takes over from those around it."""

    visible: bool = True
    preformatted: bool = False
    struck: bool = False
    list_depth: int = 0
    names_icons: bool = False  # even those that have no label


def lines_of(nodes: Iterable[Node], page: Page) -> list[str]:
    """Return the lines of text. HEADING_START stands before the # signs of each heading."""
    return resolve_markers("\n".join(_text_of(node, page, Inherited()) for node in nodes))


def count_hidden_chars(nodes: Iterable[Node], page: Page) -> int:
    """Count the characters that styles hide. Scripts and navigation do not count."""
    char_count, stack = 0, [(node, False, Inherited()) for node in nodes]
    while stack:
        node, is_hidden, inherited = stack.pop()
        if node.is_text_node:
            if is_hidden or not inherited.visible:
                char_count += len(_one_line(node.text_content))
        elif (style := page.styles.get(node.mem_id, NO_STYLE)) is not OMITTED:
            if style:
                is_hidden, inherited = is_hidden or _is_hidden(style), _inherit(inherited, style)
            stack += [(child, is_hidden, inherited) for child in page.get_children(node)]
    return char_count


def resolve_markers(text: str) -> list[str]:
    """Replace NUMBER_END, WORD_END and KEPT_SPACE, and return the lines that are not empty."""
    text = RAISED_FRACTION.sub(rf"{NUMBER_END}\1/\2{WORD_END}", text)
    text = re.sub("  +", " ", ENDS.sub(_space_if_needed, text))
    lines = (line.strip(" ") for line in text.split("\n"))
    return [line.replace(KEPT_SPACE, " ") for line in lines if line]


def _space_if_needed(ends: re.Match[str]) -> str:
    touching = (
        ends.string[ends.start() - 1 : ends.start()] + ends.string[ends.end() : ends.end() + 1]
    )
    joins_words = WORD_END in ends[0] and touching.isascii() and touching.isalnum()
    return " " if joins_words or touching.isdecimal() else ""


# Elements

BLOCK_TAG = re.compile(
    "address|article|aside|blockquote|br|caption|center|d[dlt]|details|dialog|div|fieldset|"
    "figcaption|figure|footer|form|header|hgroup|hr|legend|main|menu|nav|[ou]l|option|p|search|"
    "section|summary|table|td|text|textarea|th|tr"
)
BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table", "table-row", "flow-root")
BOX_TAGS = ("a", "button", "label", "span")  # a style sheet usually puts a gap between two of them
HIGHLIGHTS = ("mark", "em")  # a search page puts these around a part of a number
EMBEDDED = ("iframe", "video", "audio", "canvas")  # a browser does not show the text inside them
LAYOUT_CONTENT = "table, pre, :is(h1, h2, h3):not(th *, caption *)"  # not in a table of data
SPACING = re.compile("font|margin|padding|position|float|display|vertical-align")
STRUCK_PART = re.compile(
    f"(?m)^([ {KEPT_SPACE}{NUMBER_END}{WORD_END}]*+(?:{HEADING_START}#+ )?)(.+)"
)
NO_STYLE: Style = {}


def _text_of(node: Node, page: Page, outer: Inherited) -> str:
    # This function calls itself directly, so that the deepest page fits on Python's stack.
    tag, style = node.tag, page.styles.get(node.mem_id, NO_STYLE)
    if _is_hidden(style):
        return ""
    inherited = _inherit(outer, style) if style else outer
    strikes = inherited.struck and not outer.struck
    if tag == "table" and all(inner == node for inner in node.css(LAYOUT_CONTENT)):
        text = "\n".join(["", *_table_lines(node, page, inherited), ""])
        return _struck(text) if strikes else text
    if tag in ("ol", "ul"):
        page.markers.update(list_markers(node, page.styles))
    elif tag == "li":
        inherited = inherited._replace(list_depth=inherited.list_depth + 1)
    parts: list[str] = []
    if tag in FORMULAS:
        for child in node.iter():  # even an empty one, because each place has its meaning
            parts.append(_text_of(child, page, inherited))
        return _formula(node, parts)
    previous = None  # the tag of the element that the text so far ends with
    for child in () if tag in EMBEDDED else page.get_children(node):
        if child.is_text_node:
            if inherited.visible:
                parts.append(_plain(child.text_content, inherited.preformatted))
                previous = None
        elif child.is_element_node and (text := _text_of(child, page, inherited)):
            if previous and not inherited.preformatted:
                text = _gap(previous, child.tag) + text
            parts.append(text)
            previous = child.tag
    is_row_of_boxes = style and style.get("display", "").endswith(("flex", "grid"))
    text = (" " if is_row_of_boxes else "").join(parts)
    attributes = node.attributes
    if inherited.visible and (attributes or tag == "svg" or tag in EMBEDDED):
        text = _with_value(node, attributes, text, inherited)
    if text and "class" in attributes and tag not in HIGHLIGHTS and not inherited.preformatted:
        text = f"{NUMBER_END}{text}{NUMBER_END}"  # a style sheet may set it apart
    if style:
        text = _styled(_struck(text) if strikes else text, style)
    return _with_markup(node, text, page, outer.list_depth)


def _is_hidden(style: Style) -> bool:
    return style.get("display") == "none" or style.get("content-visibility") == "hidden"


def _inherit(inherited: Inherited, style: Style) -> Inherited:
    if style.get("visibility") in ("visible", "hidden", "collapse"):
        inherited = inherited._replace(visible=style["visibility"] == "visible")
    if "white-space" in style:
        keeps_lines = style["white-space"].startswith(("pre", "break-spaces"))
        inherited = inherited._replace(preformatted=keeps_lines)
    if "line-through" in style.get("text-decoration", ""):
        inherited = inherited._replace(struck=True)
    return inherited


def _plain(text: str, preformatted: bool = False) -> str:
    if preformatted:
        return MARKERS.sub("", text).replace(" ", KEPT_SPACE)
    return " ".join(MARKERS.sub("", f".{text}.").split())[1:-1]  # the dots keep a space at each end


def _one_line(text: str) -> str:
    return " ".join(text.replace(KEPT_SPACE, " ").replace(HEADING_START, "").split())


def _is_blank(text: str) -> bool:
    return not text.strip(BLANKS)


def _gap(left_tag: str, right_tag: str) -> str:
    """Return what goes between two elements that have no text between them."""
    if left_tag in BOX_TAGS and right_tag in BOX_TAGS:
        return WORD_END
    return NUMBER_END if left_tag != right_tag else ""


def _styled(text: str, style: Style) -> str:
    if _is_blank(text):
        return text
    if mark := {"super": "^", "sub": "_"}.get(style.get("vertical-align", "")):
        return text if "\n" in text else format_script(mark, text)
    if style.get("display") in BLOCK_DISPLAYS:
        return f"\n{text}\n"
    if style.get("display") == "table-cell":
        return f" {text} "
    return f"{NUMBER_END}{text}{NUMBER_END}" if any(map(SPACING.match, style)) else text


def format_script(mark: str, text: str) -> str:
    """Write a superscript (`mark` is "^") or a subscript ("_"), because 10^2 is not 102."""
    return f"{mark}{_grouped(text)}{WORD_END}"


def _struck(text: str) -> str:
    """Mark each line as struck out, because an old price is not the price."""
    return STRUCK_PART.sub(r"\1~~\2~~", text)


def _with_markup(node: Node, text: str, page: Page, list_depth: int) -> str:
    match tag := node.tag:
        case "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if not _is_blank(text):
            title = _one_line(text).rstrip(NUMBER_END + WORD_END)
            title = re.sub(f"(¶| {NUMBER_END}*#)\\Z", "", title)  # a link to itself
            return f"\n{HEADING_START}{'#' * int(tag[1])} {title}\n"
        case "li" if not _is_blank(text):
            text = text.strip(f" \n{NUMBER_END}")
            bullet = "" if text.startswith(HEADING_START) else "-"
            indent = KEPT_SPACE * 2 * list_depth
            return f"\n{indent}{page.markers.get(node.mem_id, bullet)} {text}\n"
        case "pre" if not _is_blank(text):
            return f"\n```\n{text}\n```\n"
        case "q" if text:
            return f'"{text}"'
        case "rt" if text:  # how the characters before it are read
            return f"({text})"
    return f"\n{text}\n" if BLOCK_TAG.fullmatch(tag) else text


# Controls and pictures

CHECKS = {"true": " [x] ", "false": " [ ] ", "mixed": " [-] "}
ICON_TAGS = ("i", "span", "svg", "use", "img")
TICK_OR_CROSS = re.compile(
    r"(?<![a-z])(check(mark)?|tick|cross|times|xmark|(bi|feather|icon|lucide)-x)(?![a-z])"
)
LONGEST_ICON_NAME = 60


def _with_value(
    node: Node, attributes: dict[str, str | None], text: str, inherited: Inherited
) -> str:
    """Add what an element shows that is not in its text: its state, its value or its label."""

    def value_of(*names: str) -> str:
        return next(
            filter(None, (_plain(attributes.get(name) or "").strip() for name in names)), ""
        )

    tag = node.tag
    if tag in EMBEDDED:
        return (
            f" ({': '.join(filter(None, [f'{tag} not read', value_of('aria-label', 'title')]))}) "
        )
    if tag == "input":
        kind, value = value_of("type").lower(), value_of("alt", "value")
        if kind in ("checkbox", "radio"):
            return CHECKS["true" if "checked" in attributes else "false"]
        return f" [{value}] " if value and kind not in ("hidden", "password") else ""
    if tag == "option":
        return (value_of("label") or text) + (" (selected)" if "selected" in attributes else "")
    if tag == "optgroup":
        return f"\n{value_of('label')}:{text}"
    if tag in ("meter", "progress") and "value" in attributes:
        return f" [{value_of('value')} of {value_of('max') or 1}] "
    if "aria-checked" in attributes:
        return CHECKS.get(value_of("aria-checked").lower(), "") + text
    if tag not in ("img", "svg") and attributes.get("role") != "img" and re.search(r"\w", text):
        return text  # a label matters only where there are no words to read
    title = node.css_first("svg > title") if tag == "svg" else None
    label = value_of("alt", "aria-label", "title") or (_plain(title.text()) if title else "")
    if not label and tag in ICON_TAGS and _is_blank(text):
        # The author's name for an icon is enough to tell a tick from a cross.
        address = re.sub("data:.*|[?].*", "", value_of("src", "href", "xlink:href"))
        name = address.rpartition("/")[2] or value_of("class")
        if inherited.names_icons:
            label = name[:LONGEST_ICON_NAME] or ("" if tag == "span" else "no label")
        elif sign := TICK_OR_CROSS.search(name):
            label = sign[0]
    is_anchor = tag == "a" and value_of("href").startswith(
        "#"
    )  # such as a heading's link to itself
    return f"{text} (image: {label.strip()}) " if label and not is_anchor else text


# Formulas in MathML

FORMULAS = {  # {0} is the first child, in brackets if it needs them
    "mfrac": "{0}/{1}",
    "msup": "{0}^{1}",
    "mover": "{0}^{1}",
    "msub": "{0}_{1}",
    "munder": "{0}_{1}",
    "msubsup": "{0}_{1}^{2}",
    "munderover": "{0}_{1}^{2}",
    "mroot": "root({0}, {1})",
    "msqrt": "sqrt({all})",
    "mmultiscripts": "scripts({listed})",
    "mfenced": "({listed})",
    "mtable": "[{listed}]",
    "mtr": "[{listed}]",
    "semantics": "{first}",
}
SINGLE_TERM = re.compile(r"[-+\u2212]?\d+([.,]\d+)*|[^\W\d]+|.|\([^()]*\)|\[[^][]*\]|")


def _formula(node: Node, parts: list[str]) -> str:
    parts = list(map(_one_line, parts))
    pattern = FORMULAS[node.tag]
    if re.fullmatch("0[a-z]*", node.attributes.get("linethickness") or ""):
        pattern = "{0} over {1}"  # a binomial coefficient is no fraction
    terms = [*map(_grouped, parts), "", "", ""]
    text = pattern.format(
        *terms, all="".join(parts), listed=", ".join(parts), first="".join(parts[:1])
    )
    return f"{NUMBER_END}{text}{WORD_END}"


def _grouped(text: str) -> str:
    """Put brackets around more than one term, since x^(n+1) is not x^n+1."""
    text = _one_line(text).strip(f" {NUMBER_END}{WORD_END}")
    return text if SINGLE_TERM.fullmatch(MARKERS.sub("", text)) else f"({text})"


# Tables

LONGEST_REPEATED_CELL = 80
WIDEST_CELL = 1000  # in columns, as in a browser

Row = list[tuple[Node, str]]  # each cell with its text


class Cell(NamedTuple):
    text: str
    width: int
    end: int  # the first row that it does not cover


def _table_lines(table: Node, page: Page, inherited: Inherited) -> Iterator[str]:
    """Yield a line for each row. The header comes first and the footer last, as they are shown."""

    def shown(parent: Node, inherited: Inherited, *tags: str) -> Iterator[tuple[Node, Inherited]]:
        for child in parent.iter():
            style = page.styles.get(child.mem_id, NO_STYLE)
            if child.tag in tags and style.get("display") != "none":
                yield child, _inherit(inherited, style) if style else inherited

    def cell_text(cell: Node, in_row: Inherited) -> str:
        text = _text_of(cell, page, in_row)
        if _is_blank(text):  # a blank would read as "no", but the cell may hold an icon
            text = _text_of(cell, page, in_row._replace(names_icons=True))
        text = "" if _is_blank(text) else _one_line(text).replace("|", "\\|")
        return _struck(text) if in_row.struck and not inherited.struck else text

    for caption, _ in shown(table, inherited, "caption"):
        yield _text_of(caption, page, inherited)
    groups = shown(table, inherited, "thead", "tbody", "tfoot")
    order = {"thead": 0, "tbody": 1, "tfoot": 2}
    in_header = None  # until the first row, which is a header whatever its tags are
    for group, in_group in sorted(groups, key=lambda pair: order[pair[0].tag]):
        rows = [
            [(cell, cell_text(cell, in_row)) for cell, _ in shown(row, in_row, "td", "th")]
            for row, in_row in shown(group, in_group, "tr")
        ]
        for row, line in _aligned(rows, page):
            is_header = group.tag == "thead" or all(n.tag == "th" or not text for n, text in row)
            in_header = in_header is None or (in_header and is_header)
            yield line + (HEADER_ROW if in_header else DATA_ROW)


def _aligned(rows: list[Row], page: Page) -> Iterator[tuple[Row, str]]:
    """Keep the columns of one group of rows. A cell that spans rows is repeated in each."""
    spanning: dict[int, Cell] = {}  # by first column
    for number, row in enumerate(rows):
        spanning = {column: cell for column, cell in spanning.items() if number < cell.end}
        texts = {column: cell.text for column, cell in spanning.items()}
        column, ahead = 0, sorted(spanning, reverse=True)
        for node, text in row:
            while ahead and ahead[-1] <= column:
                start = ahead.pop()
                column = max(column, start + spanning[start].width)
            width = 1
            if node.attributes:  # most cells have none, and this saves time
                width = min(max(whole_number(node, "colspan", 1), 1), WIDEST_CELL)
                height = whole_number(node, "rowspan", 1) or len(rows)  # 0 means all the rest
                if height > 1:
                    repeated = text if len(text) <= LONGEST_REPEATED_CELL else "(as above)"
                    spanning[column] = Cell(repeated, width, number + height)
            texts[column] = text
            column += width
        columns = max(texts, default=0) + 1
        page.cells_left -= columns
        if columns > MAX_ITEMS:
            raise ValueError(tr("A table on the page has over {limit:,} columns", limit=MAX_ITEMS))
        if page.cells_left < 0:
            raise ValueError(tr("The cells of the page's tables span too many rows and columns"))
        if any(texts.values()):
            yield row, " | ".join(texts.get(column, "") for column in range(columns))
