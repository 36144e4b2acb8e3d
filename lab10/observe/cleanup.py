"""Helpers for `denoise`: track its position in the data, and describe deep or binary values."""

import base64
import re
import string
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from lab10.i18n import tr
from lab10.observe.fields import ANY_KEY, FieldTree
from lab10.observe.objects import opened, plain
from lab10.observe.terminal import as_displayed
from lab10.observe.values import KeyPath, Removed, Verbatim, check_depth, is_blank

MAX_CACHED_KEYS = 100  # per context; a record with millions of keys must not fill the memory


@dataclass
class TraversalContext:
    """The position of a value in the data, and the counter of what has been removed."""

    node: FieldTree
    lang: str
    removed: Removed
    path: KeyPath = ()
    key: str = ""  # the last key of `path`
    level: int = 0  # counted from the nearest named field
    in_list: bool = False
    # The records of a list share their keys, so they share these contexts too.
    _children: dict[str, "TraversalContext"] = field(default_factory=dict)

    def enter_field(self, key: str) -> "TraversalContext":
        if (child := self._children.get(key)) is None:
            node = self.node.child(key)
            level = 0 if node.is_named else self.level + 1
            child = TraversalContext(node, self.lang, self.removed, (*self.path, key), key, level)
            # A literal "*" equals ANY_KEY, but can have a different node.
            if key != ANY_KEY and len(self._children) < MAX_CACHED_KEYS:
                self._children[key] = child
        return child

    @cached_property
    def item_context(self) -> "TraversalContext":
        """The context of a list's items. Only a list inside a list adds a level."""
        return replace(self, level=self.level + self.in_list, in_list=True, _children={})

    def count_removed(self, reason: str, count: int = 1) -> None:
        if count:
            self.removed[self.path, reason] += count


def convert_value(value: Any, context: TraversalContext) -> Any:
    """Convert bytes to text or a description, and any other object to a plain value."""
    if type(value) is bytes:
        return _decode_or_describe(value, context)
    data, keys = plain(value), context.node.children
    # With the names `user` and `user.age`, the whole user is kept, and `age` may be a property.
    return opened(value, keys) if type(data) is dict and keys else data


def clean_text(text: str, context: TraversalContext, is_output: bool = False) -> str:
    """Apply terminal codes, and describe base64 data. Return "" for text that is blank."""
    text = text.replace("\r\n", "\n")
    if is_output or "\x1b" in text:  # only a terminal draws over a line
        displayed = as_displayed(text)
        context.count_removed("terminal", displayed != text)
    else:
        displayed = text.replace("\r", "\n")
    displayed = "" if displayed.isspace() else displayed.rstrip("\n")
    shortened = describe_blobs(displayed, context.lang)
    # A cursor looks like base64 data, but the agent needs it whole to ask the tool for more.
    if shortened == displayed or CURSOR_KEY.search(context.key):
        return displayed
    context.count_removed("binary")
    return shortened


def summarize(container: Any, context: TraversalContext) -> Any:
    """Say how many fields or items a container holds. Return None if it holds no value at all."""
    counted: dict[int, tuple[Any, int]] = {}  # keeping the object stops Python reusing its id

    def count(value: Any, depth: int) -> int:
        check_depth(depth)
        items = plain(value)
        if type(items) is dict:
            items = list(items.values())
        elif type(items) is not list or not items:
            return items == [] or not is_blank(items)
        if id(value) not in counted:
            counted[id(value)] = value, sum(count(item, depth + 1) > 0 for item in items)
        return counted[id(value)][1]

    if container == []:
        return container
    if not (size := count(container, len(context.path))):
        return None
    context.count_removed("deep")
    if type(container) is dict:
        return Verbatim(tr("<{size} nested field(s)>", context.lang, size=size))
    return Verbatim(tr("<{size} nested item(s)>", context.lang, size=size))


# Binary data, and base64 "blobs", which are binary data written as letters

SHORTEST_BLOB = 60  # characters in a row
SHORTEST_UNKNOWN_BLOB = 200  # for a blob with no file signature; ids and digests are shorter
FILE_SIGNATURES = {
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"GIF8": "GIF",
    b"%PDF": "PDF",
    b"PK\x03\x04": "ZIP",
    b"\x1f\x8b\x08": "gzip",
}
BLOB = re.compile(
    r"""data:(?P<type>[\w.+-]{1,40}/[\w.+-]{1,80})(?:;[\w=-]{1,40}){0,3};base64,(?P<uri>[\w+/]+=*)
    | (?<![^\s"',>(=:])
      (?: (?: (?:[\w+/]{76}\n){2,}+ | (?:[\w+/]{64}\n){2,}+ | (?:[\w+/]{60}\n){2,}+ )  # in lines
          (?:[\w+/]{1,76}={0,2}(?=\n|\Z))?
        | [\w+/-]{60,}+={0,2} (?=[\s"',<);]|\.?\Z|\.\s) )
    """,
    re.VERBOSE | re.ASCII,
)
NOT_IN_TEXT = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
BASE64_LETTERS = (string.ascii_letters + string.digits + "+/_-").encode()
IS_BASE64_LETTER = bytes(byte in BASE64_LETTERS for byte in range(256))
# The keys under which APIs return the cursor for their next batch of results.
CURSOR_KEY = re.compile(
    r"(?i)cursor|(?<!dis)continu|marker$|(next|page).?token|^(next|after|before)$"
)


def _decode_or_describe(content: bytes, context: TraversalContext) -> str:
    """Return bytes as text if they are text in UTF-8, or else their type and size."""
    if not _file_type(content) and not NOT_IN_TEXT.search(content):
        with suppress(UnicodeError):
            return content.decode("utf-8-sig")
    context.count_removed("binary")
    return _description(_file_type(content) or "binary", len(content), context.lang)


def describe_blobs(text: str, lang: str) -> str:
    """Replace each base64 blob in the text with its type and size."""
    if not _may_have_blob(text):
        return text
    if match := BLOB.fullmatch(text):
        return _describe_blob(match, lang)
    return BLOB.sub(lambda match: _describe_blob(match, lang), text)


def _may_have_blob(text: str) -> bool:
    """Rule out most text quickly, because the pattern BLOB is much slower."""
    if ";" in text and ";base64," in text:
        return True
    if len(text) < SHORTEST_BLOB:
        return False
    return b"\1" * SHORTEST_BLOB in text.encode("ascii", "replace").translate(IS_BASE64_LETTER)


def _describe_blob(match: re.Match[str], lang: str) -> str:
    code = (match["uri"] or match[0]).replace("\n", "").rstrip("=")
    prefix = code[:8].replace("-", "+").replace("_", "/")  # from either alphabet to the standard
    kind = match["type"] or _file_type(base64.b64decode(prefix))
    in_url = match.string.endswith(("=", ":"), 0, match.start())  # a signed URL must stay whole
    if not kind and (in_url or not _looks_encoded(code)):
        return match[0]
    description = _description(f"base64 {kind}".strip(), len(code) * 3 // 4, lang)
    return description + "\n" if match[0].endswith("\n") else description


def _looks_encoded(code: str) -> bool:
    """Base64 mixes digits, capitals and small letters. Words, paths, digests and DNA rarely do."""
    sample = code[:2000]
    upper, digits = (sum(map(test, sample)) / len(sample) for test in (str.isupper, str.isdigit))
    mixed = upper >= 0.2 and (digits >= 0.03 or upper >= 0.4) and not sample.isupper()
    return len(code) >= SHORTEST_UNKNOWN_BLOB and mixed and bool(sample.strip(string.hexdigits))


def _file_type(content: bytes) -> str:
    return next((kind for start, kind in FILE_SIGNATURES.items() if content.startswith(start)), "")


def _description(kind: str, size: int, lang: str) -> Verbatim:
    return Verbatim(tr("<{kind}, {size} bytes>", lang, kind=kind, size=size))
