"""Read a web page: decode it, parse it, and decide what is navigation."""

import codecs
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from lab10 import validate
from lab10.files import decode
from lab10.i18n import Phrase
from lab10.limits import MAX_ENTRIES, MAX_TAG_DEPTH
from lab10.observe.documents import Text, split_sections
from lab10.observe.html_styles import OMITTED, Node, compute_styles
from lab10.observe.html_text import HEADING_START, Page, count_hidden_chars, lines_of
from lab10.observe.values import depth_guard


@depth_guard()
def read_html(html: str | bytes) -> Text:
    """Read a page's title and text. Bytes are decoded in the encoding that the page declares."""
    tree = _parse(html)
    page = Page(cells_left=MAX_ENTRIES + len(html))
    _load_tree(tree, page)
    page.styles |= {node.mem_id: OMITTED for node in _navigation(tree)}
    roots = list(filter(None, [tree.css_first("head > title"), tree.body]))
    lines = lines_of(roots, page)
    headings = [(0, "", 0)]
    for number, line in enumerate(lines):
        if HEADING_START in line:
            hashes, _, title = line.partition(HEADING_START)[2].partition(" ")
            headings.append((number, title, len(hashes)))
            lines[number] = line.replace(HEADING_START, "")
    return Text(split_sections(lines, headings), hidden_chars=count_hidden_chars(roots, page))


def _load_tree(root: Node, page: Page) -> None:
    """Add the styles under `root` to `page`, and attach its declarative shadow roots."""
    page.styles |= compute_styles(root)
    for template in root.css("template:is([shadowrootmode=open i], [shadowrootmode=closed i])"):
        host, shadow_root = template.parent, template.template_fragments()[0]
        page.children.setdefault(host.mem_id, list(shadow_root.iter(include_text=True)))
        _load_tree(shadow_root, page)
        slots = {slot.attributes.get("name") or "": slot for slot in shadow_root.css("slot")[::-1]}
        for child in host.iter(include_text=True):
            name = child.attributes.get("slot") if child.is_element_node else ""
            if child.mem_id != template.mem_id and (slot := slots.get(name or "")):
                page.children.setdefault(slot.mem_id, []).append(child)


# Parsing

NESTING_TAG = re.compile(
    r"(?i)<(\\?/)?(?:div|[uod]l|section|article|header|footer|nav|blockquote)\b"
)


def _parse(html: str | bytes) -> Any:
    parser = validate.import_extra("selectolax.lexbor", "html").LexborHTMLParser
    encoding = _declared_encoding(html, parser) if isinstance(html, bytes) else None
    text = decode(html, encoding, errors="replace")
    too_deep = Phrase("The page's tags are nested more than {limit} deep", limit=MAX_TAG_DEPTH)
    # The parser's time grows with the square of the depth, so we estimate the depth first. Pages
    # often leave tags unclosed, so the estimate gets a wide margin.
    depths = accumulate(-1 if closing else 1 for closing in NESTING_TAG.findall(text))
    if max(depths, default=0) > 20 * MAX_TAG_DEPTH:
        raise ValueError(str(too_deep))
    tree = parser(text, scripting=True)
    if tree.css_first("* > " * MAX_TAG_DEPTH + "*"):
        raise ValueError(str(too_deep))
    return tree


# Decoding

HEAD_BYTES = 16_384  # how far into a page we look for its encoding
CHARSET = re.compile(r"""(?i)charset\s*=\s*["']?([\w-]+)""")
# Under these names, browsers read more characters than Python does.
WIDER_CODECS = {"gbk": "gb18030", "euc-jp": "euc_jis_2004"}


def _declared_encoding(html: bytes, parser: Any) -> str | None:
    """Read <meta charset> as a browser does: gb2312 means GB18030, and a byte-order mark wins."""
    if html.startswith(codecs.BOM_UTF8):
        return None
    lookup = validate.import_extra("webencodings", "html").lookup
    head = parser(html[:HEAD_BYTES].decode("latin-1"))
    for meta in head.css("meta[charset], meta[http-equiv=content-type i]"):
        label = CHARSET.search(meta.attributes.get("content") or "")
        if known := lookup(meta.attributes.get("charset") or (label[1] if label else "")):
            codec = WIDER_CODECS.get(known.name, known.codec_info.name)
            return None if known.name.startswith("utf") else str(codec)
    return None


# Navigation. A lost fact does more harm than a kept menu, so we drop only what we are sure of.

MAIN = "main, [role=main]"
NOT_CONTENT = f":not({MAIN}, article, :has({MAIN}, article, h1))"  # a tag may be left unclosed
MARGIN = ":is(header, footer, aside)"
# Spelled out, because the parser's ":is(a, b) c" finds only children, not all descendants.
CONTENT_MARGINS = ", ".join(
    f"{parent} {MARGIN}" for parent in ("main", "[role=main]", "article", "section", "li")
)
PAGE_MARGINS = f"body > {MARGIN}, [role=banner], [role=contentinfo]"
# A class such as "topNav" or "breadcrumbs", but not "unavailable" or "with-nav". The word "menu"
# is no evidence, because restaurants use it too.
NAVIGATION_NAME = re.compile(
    r"(?!(has|with|no)-).*((?i:nav(bar|igation)?)(?![a-z])|(?i:breadcrumb))"
)
MAYBE_NAMED = "[class*=nav i], [id*=nav i], [class*=breadcrumb i], [id*=breadcrumb i]"
LINK = "a:not([href^='tel:' i], [href^='mailto:' i])"
PRICE = re.compile(r"[$£¥￥€₹]\s*\d|\d\s*[€元]|\d[.,]\d\d(?![\d.])")


def _navigation(tree: Any) -> Iterator[Node]:
    """Yield what the page marks as navigation, and the lists of links in its margins."""
    yield from tree.css(f":is(nav, [role=navigation]){NOT_CONTENT}")
    regions = tree.css(PAGE_MARGINS)
    if tree.css_first(MAIN):
        inside = {node.mem_id for node in tree.css(CONTENT_MARGINS)}
        regions += [node for node in tree.css(MARGIN) if node.mem_id not in inside]
    for node in tree.css(f"body :is({MAYBE_NAMED}){NOT_CONTENT}"):
        words = f"{node.attributes.get('class')} {node.attributes.get('id')}".split()
        if any(map(NAVIGATION_NAME.match, words)):
            regions.append(node)
    seen = set()
    while regions:
        node = regions.pop()
        if node.mem_id in seen or node.tag in ("main", "article", "table"):
            continue
        seen.add(node.mem_id)
        links = [link.text() for link in node.css(LINK)]
        if len(links) > 1:
            text = node.text()
            only_links = _letters("".join(links)) == _letters(text)
            if only_links and not PRICE.search(text) and not node.css_first("h1"):
                yield node
            else:
                regions += node.iter()


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)
