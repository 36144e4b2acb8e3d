"""The styles that change what a web page says: what is hidden, struck out, raised or numbered."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import Any

from lab10 import validate
from lab10.i18n import msgid, tr
from lab10.limits import MAX_ITEMS

Node = Any  # of the parser, which is an optional dependency
Style = dict[str, str]  # CSS properties and their values, in lower case
Styles = dict[int, Style]  # by the `mem_id` of each node that has one

OMITTED: Style = {"display": "none"}  # by identity: not content, so not counted as hidden text
NEVER_SHOWN = (
    "script, style, noscript, template, noembed, noframes, datalist, rp, body title, "
    "svg :is(desc, defs, symbol, metadata), annotation, annotation-xml, mphantom, "
    ".katex-mathml + .katex-html"  # KaTeX writes each formula twice
)
# A browser's own style sheet, as far as it matters here and depends on more than the tag.
DEFAULTS = {
    "[hidden]:not([hidden=until-found i]), dialog:not([open])": {"display": "none"},
    "[popover]:not(dialog)": {"display": "none"},
    "pre, textarea": {"white-space": "pre"},
    "sup": {"vertical-align": "super"},
    "sub": {"vertical-align": "sub"},
    "small, big, font[size]": {"font-size": "other"},
}
# The two classes are those of Tailwind and Bootstrap.
STRUCK = "del, s, strike, .line-through, .text-decoration-line-through"
SHORT_NAMES = {"text-decoration-line": "text-decoration", "list-style-type": "list-style"}
# The values that a style sheet may set. Any other value of these properties only cancels them.
SHEET_VALUES = {
    "display": ("none",),
    "visibility": ("visible", "hidden", "collapse"),
    "text-decoration": ("line-through",),
}
ROOT_TAGS = ("html", "body")

Declaration = tuple[str, str, bool]  # property, value, and whether it is !important
Rule = tuple[tuple[int, ...], str, list[Declaration]]  # specificity, selector, declarations


def compute_styles(root: Node) -> Styles:
    """Run the cascade for a document or a shadow root. Inheritance follows as text is written."""
    css = validate.import_extra("tinycss2", "html")
    rules: list[Rule] = []
    for sheet in root.css("style:not([media=print i])"):
        is_conditional = (sheet.attributes.get("media") or "all").lower() not in ("all", "screen")
        rules += _parse_rules(css.parse_stylesheet(sheet.text()), "", is_conditional)
        if len(rules) > MAX_ITEMS:
            message = msgid(
                "The page has over {limit:,} style rules for visibility or strikethrough"
            )
            raise ValueError(tr(message, limit=MAX_ITEMS))
    matches = []
    for _, selector, declarations in sorted(rules, key=lambda rule: rule[0]):
        with suppress(validate.import_extra("selectolax.lexbor", "html").SelectolaxError):
            # A page that hides its whole body shows it again with a script.
            matches += [(n, declarations) for n in root.css(selector) if n.tag not in ROOT_TAGS]
    # After the sheets: one that resets <del> usually draws the line in another way.
    matches += [(node, [("text-decoration", "line-through", False)]) for node in root.css(STRUCK)]
    parse_attribute = cache(lambda text: _parse_declarations(css.parse_blocks_contents(text)))
    matches += [(n, parse_attribute(n.attributes.get("style") or "")) for n in root.css("[style]")]

    styles: Styles = defaultdict(dict)
    for selector, style in DEFAULTS.items():
        for node in root.css(selector):
            styles[node.mem_id] |= style
    for important in (False, True):
        for node, declarations in matches:
            styles[node.mem_id] |= {k: v for k, v, flag in declarations if flag == important}
    return styles | {node.mem_id: OMITTED for node in root.css(NEVER_SHOWN)}


def _parse_declarations(items: Iterable[Any]) -> list[Declaration]:
    return [
        (SHORT_NAMES.get(item.lower_name, item.lower_name), value.lower(), item.important)
        for item in items
        if item.type == "declaration" and (value := _serialize_tokens(item.value))
    ]


def _serialize_tokens(tokens: Iterable[Any]) -> str:
    return "".join(token.serialize() for token in tokens if token.type != "comment").strip()


def _parse_rules(items: list[Any], selectors: str, is_conditional: bool) -> Iterator[Rule]:
    """Yield the rules in the block of `selectors`, and in the blocks nested in it.

    A conditional rule, such as one in @media, may not apply. So it can show text, but not hide it.
    """
    css, parser = (validate.import_extra(name, "html") for name in ("tinycss2", "cssselect2"))
    declarations = []
    for name, value, important in _parse_declarations(items):
        if name in SHEET_VALUES:
            keyword = next((word for word in value.split() if word in SHEET_VALUES[name]), "")
            if not is_conditional or keyword in ("", "visible"):
                declarations.append((name, keyword, important))
    if declarations:
        tokens = css.parse_component_value_list(selectors)
        for is_comma, group in groupby(tokens, lambda token: token == ","):
            with suppress(parser.SelectorError):  # a browser also ignores an invalid selector
                for parsed in () if is_comma else parser.parser.parse(text := css.serialize(group)):
                    yield parsed.specificity, text.strip(), declarations
    for item in items:
        if item.type in ("qualified-rule", "at-rule") and item.content:
            prelude, block = (
                _serialize_tokens(item.prelude),
                css.parse_blocks_contents(item.content),
            )
            if item.type == "at-rule":
                if prelude.lower() not in ("print", "only print"):
                    yield from _parse_rules(block, selectors, True)
            elif selectors:  # "&" is the parent rule. One expansion bounds the selector's length.
                nested = prelude if "&" in prelude else f"& {prelude}"
                parent = f":is({selectors})" if "," in selectors else selectors
                yield from _parse_rules(block, nested.replace("&", parent, 1), True)
            else:
                yield from _parse_rules(block, prelude, is_conditional)


def whole_number(node: Node, attribute: str, default: int) -> int:
    """Read a number as a browser does: " 02px" is 2."""
    digits = re.match(r"\s*([-+]?[0-9]{1,10})", node.attributes.get(attribute) or "")
    return int(digits[1]) if digits else default


# The numbers of a list

NUMBERINGS = {  # CSS's names, and the letters that <ol type> has for them
    "decimal": "1",
    "lower-alpha": "a",
    "lower-latin": "a",
    "upper-alpha": "A",
    "upper-latin": "A",
    "lower-roman": "i",
    "upper-roman": "I",
    "none": "",
    "disc": "",
}
ROMAN_DIGITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def list_markers(parent: Node, styles: Styles) -> Iterator[tuple[int, str]]:
    """Yield the `mem_id` of each numbered item of a list, with its marker, such as "3." or "c."."""

    def numbering(node: Node, default: str) -> str:
        words = styles.get(node.mem_id, {}).get("list-style", "").split()
        named = (NUMBERINGS[word] for word in words if word in NUMBERINGS)
        return next(named, node.attributes.get("type") or default)

    kind = numbering(parent, "1" if parent.tag == "ol" else "")
    if not kind or (parent.tag != "ol" and kind not in NUMBERINGS.values()):
        return
    items = list(_items_of(parent, styles))
    step = -1 if "reversed" in parent.attributes else 1
    number = whole_number(parent, "start", len(items) if step < 0 else 1)
    for item in items:
        number = whole_number(item, "value", number)
        if item_kind := numbering(item, kind):
            yield item.mem_id, f"{_numeral(number, item_kind)}."
        number += step


def _items_of(parent: Node, styles: Styles) -> Iterator[Node]:
    for child in parent.iter():
        if styles.get(child.mem_id, {}).get("display") == "none":
            continue
        if child.tag == "li":
            yield child
        elif child.tag not in ("ol", "ul", "menu"):
            yield from _items_of(child, styles)


def _numeral(number: int, kind: str) -> str:
    """
    >>> _numeral(28, "a"), _numeral(1994, "I"), _numeral(0, "i")
    ('ab', 'MCMXCIV', '0')
    """
    text = ""
    if kind in ("a", "A"):
        rest = number
        while rest > 0:
            rest, letter = divmod(rest - 1, 26)
            text = chr(ord("A") + letter) + text
    elif kind in ("i", "I") and 0 < number < 4000:
        for digit, letters in zip(f"{number:04}", ("M??", "CDM", "XLC", "IVX"), strict=True):
            text += ROMAN_DIGITS[int(digit)].translate(str.maketrans("IVX", letters))
    return (text.lower() if kind.islower() else text) or str(number)
