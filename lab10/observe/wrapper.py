"""Wrap a tool for `observed`: run it once, keep a reply that is cut, and page through that."""

import functools
import inspect
import logging
import re
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Annotated, Any

from cachetools import TTLCache

from lab10 import validate
from lab10.i18n import errors_follow_lang, tr
from lab10.limits import MAX_STORED_CHARS, MAX_STORED_SECONDS
from lab10.observe.objects import is_stream, plain
from lab10.runtime import garbage_collector_paused

if sys.version_info >= (3, 14):
    from annotationlib import Format

TOKEN = re.compile(r"([\w-]+)\.(\d{1,6})\.([1-9]\d{0,5})")  # the reply's key, a search, a page
FRAMEWORKS = ("mcp", "mcp_types", "fastmcp", "langchain_core")  # they have results for errors

Paginate = Callable[[str, str], Iterator[str]]  # from `find` and a template for "Next:" to pages
Reader = Callable[[Any], tuple[Paginate, Callable[[], int]]]  # also measures the reply, in chars


class Description(str):
    """Some frameworks read a string in `Annotated`. The others ask pydantic for a schema."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"description": str(self)}


DESCRIPTIONS = {
    "continue_from": "To read more of a cut reply, the token from its notice. The tool does not "
    "run again, but repeat its other arguments. The token's last number is the page.",
    "find": "Keep only the records or lines that contain this text. With continue_from, search "
    "the whole of that reply.",
}
ADDED = [
    Parameter(
        name, Parameter.KEYWORD_ONLY, default="", annotation=Annotated[str, Description(text)]
    )
    for name, text in DESCRIPTIONS.items()
]


@dataclass
class StoredReply:
    """It holds only the named fields. Its key is random, so no call can ask for another's reply."""

    paginate: Paginate
    searches: list[str]  # each `find` that it was given
    key: str = field(default_factory=lambda: secrets.token_urlsafe(9))
    char_count: int = 0
    cached_pages: dict[int, list[str]] = field(default_factory=dict)  # of the latest search

    def generate_pages(self, search: int) -> Iterator[str]:
        return self.paginate(self.searches[search], f'continue_from="{self.key}.{search}.{{}}"')

    def read_page(self, search: int, page: int, find: str, lang: str) -> str:
        if find and find != self.searches[search]:
            self.searches += [] if find in self.searches else [find]
            search, page = self.searches.index(find), 1
        pages = self.cached_pages.get(search) or list(self.generate_pages(search))
        self.cached_pages = {search: pages}
        if page > len(pages):
            return tr("[No such page: the last is {pages}]", lang, pages=len(pages))
        return pages[page - 1]


@errors_follow_lang
def wrap_tool(tool: Callable[..., Any], read_reply: Reader, lang: str) -> Callable[..., Any]:
    """Return a function like `tool` that takes `continue_from` and `find`, and returns text."""
    lock = threading.Lock()
    store: TTLCache[str, StoredReply] = TTLCache(
        MAX_STORED_CHARS, MAX_STORED_SECONDS, getsizeof=lambda stored: stored.char_count
    )

    @errors_follow_lang
    def read_stored_page(token: str, find: str, lang: str) -> str | None:
        """Return the page that the token names, or None if there is no token."""
        for name, text in (("continue_from", token), ("find", find)):
            validate.require(text is None or isinstance(text, str), name, "text", text)
        if not token:
            return None
        with lock:
            stored = store.get(parts[1]) if (parts := TOKEN.fullmatch(token.strip())) else None
        if parts and stored and int(parts[2]) < len(stored.searches):
            return stored.read_page(int(parts[2]), int(parts[3]), find, lang)
        return tr("[Expired: this token is unknown or too old. The tool did not run]", lang)

    @errors_follow_lang
    @garbage_collector_paused()
    def read_first_page(reply: Any, find: str, lang: str) -> Any:
        if _is_framework_error(reply):
            return reply
        reply = plain(reply) if is_stream(reply) else reply  # its exceptions are the tool's
        try:
            paginate, measure = read_reply(reply)
            stored = StoredReply(paginate, [find])
            text = next(stored.generate_pages(0))
        except ValueError:  # the tool did its work, so the agent must not think that it failed
            name = getattr(tool, "__name__", tr("The tool"))
            logging.getLogger("observe_pipeline").exception(tr("{name} failed", name=name))
            return tr("[Unreadable: the tool ran, but its reply does not fit these fields]", lang)
        if stored.key in text:
            stored.char_count = min(measure(), MAX_STORED_CHARS)
            with lock:
                store[stored.key] = stored
        return text

    def call(*args: Any, continue_from: str = "", find: str = "", **kwargs: Any) -> Any:
        if (text := read_stored_page(continue_from, find, lang)) is not None:
            return text
        reply = tool(*args, **kwargs)
        # A plain function, such as another decorator's wrapper, may return a coroutine.
        is_pending = inspect.isawaitable(reply) or inspect.isasyncgen(reply)
        return await_first_page(reply, find) if is_pending else read_first_page(reply, find, lang)

    async def call_async(*args: Any, continue_from: str = "", find: str = "", **kwargs: Any) -> Any:
        if (text := read_stored_page(continue_from, find, lang)) is not None:
            return text
        return await await_first_page(tool(*args, **kwargs), find)

    async def await_first_page(pending: Any, find: str) -> Any:
        reply = [item async for item in pending] if inspect.isasyncgen(pending) else await pending
        return read_first_page(reply, find, lang)

    functions = tool, type(tool).__call__
    is_async = any(
        inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in functions
    )
    wrapper: Any = functools.wraps(tool)(call_async if is_async else call)
    wrapper.__signature__ = _build_signature(tool)
    if sys.version_info >= (3, 14):  # a decorator copies this, and evaluates it only when asked
        wrapper.__annotate__ = lambda _format: _collect_annotations(tool)
    else:
        wrapper.__annotations__ = _collect_annotations(tool)
    result: Callable[..., Any] = wrapper
    return result


def _is_framework_error(reply: Any) -> bool:
    """A user's own object must not pass, even with such a flag: it would bypass the whitelist."""
    if type(reply).__module__.partition(".")[0] not in FRAMEWORKS:
        return False
    is_flagged = any(getattr(reply, flag, False) for flag in ("is_error", "isError"))
    return is_flagged or getattr(reply, "status", None) == "error"


def _build_signature(tool: Callable[..., Any]) -> inspect.Signature:
    try:
        signature = inspect.signature(tool, eval_str=True)
    except NameError:  # an annotation names a type that is defined later, or only for type checkers
        if sys.version_info >= (3, 14):
            signature = inspect.signature(tool, annotation_format=Format.FORWARDREF)
        else:
            signature = inspect.signature(tool)
    for name in DESCRIPTIONS.keys() & signature.parameters:
        raise ValueError(
            tr("observed adds the parameter {name!r}; rename the tool's own", name=name)
        )
    parameters = sorted([*signature.parameters.values(), *ADDED], key=lambda p: p.kind)
    return signature.replace(parameters=parameters, return_annotation=str)


def _collect_annotations(tool: Callable[..., Any]) -> dict[str, Any]:
    parameters = _build_signature(tool).parameters.values()
    return {p.name: p.annotation for p in parameters if p.annotation is not p.empty} | {
        "return": str
    }
