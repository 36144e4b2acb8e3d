"""`observed`: an error stays an error, a tool runs once, and frameworks can read its signature."""

import asyncio
import functools
import inspect
import random
import re
import subprocess
import sys
import time
import typing
from dataclasses import dataclass
from decimal import Decimal

import pytest
from mcp import Client
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent

from lab10.observe import wrapper
from observe_pipeline import observe_pipeline, observed

UNREADABLE = "[Unreadable: the tool ran, but its reply does not fit these fields]"


def search(origin: str, limit: "Decimal" = 90, **more) -> dict:
    """Find flights."""
    if origin == "down":
        raise TimeoutError(origin)
    return {"offers": [{"flight": f"{origin}{n}", "key": "secret"} for n in range(limit)]}


async def search_async(origin: str, limit: "Decimal" = 90, **more) -> dict:
    """Find flights."""
    return search(origin, limit)


@pytest.fixture(params=[search, search_async])
def tool(request):
    return request.param


def call_tool(wrapped, *args, **kwargs):
    result = wrapped(*args, **kwargs)
    return asyncio.run(result) if inspect.iscoroutinefunction(wrapped) else result


def find_token(text):
    match = re.search(r'continue_from="(.*)"\]$', text)
    return match and match[1]


def read_to_end(wrapped, text):
    """The flights on this page, and on each that follows it."""
    flights = []
    while text:
        flights += list_flights(text)
        text = (token := find_token(text)) and call_tool(wrapped, continue_from=token)
    return flights


def list_flights(text):
    return re.findall(r"(?m)^CA\d+", text)


def test_a_reply_that_fits_is_the_pipelines_text(tool):
    wrapped = observed(["offers.flight"])(tool)
    for options in ({}, {"find": "ca7"}):
        expected = observe_pipeline(search("CA"), ["offers.flight"], **options)
        assert call_tool(wrapped, "CA", **options) == expected


@pytest.mark.parametrize("seed", range(20))
def test_pages_come_from_one_run_even_if_the_source_changes(seed):
    rng, calls = random.Random(seed), []
    queue = [{"id": f"CA{rng.randrange(10**6)}"} for _ in range(rng.randint(50, 200))]
    expected, max_chars = [job["id"] for job in queue], rng.randint(150, 400)

    @observed(["jobs"], max_chars)
    def list_jobs(page=1):
        calls.append(page)
        return {"jobs": queue}

    text = list_jobs(page=7)
    for job in queue:
        job["id"] = "changed"
    del queue[:3]
    assert (len(text) <= max_chars, read_to_end(list_jobs, text), calls) == (True, expected, [7])


def test_find_with_a_token_searches_the_whole_stored_reply(tool):
    wrapped = observed(["offers.flight"], 200)(tool)
    token = find_token(call_tool(wrapped, "CA", 900, find="8"))
    text = call_tool(wrapped, "down", continue_from=token, find="a1")
    assert read_to_end(wrapped, text) == [f"CA{n}" for n in range(900) if str(n)[0] == "1"]
    repeated = call_tool(wrapped, continue_from=find_token(text), find="a1")
    assert repeated == call_tool(wrapped, continue_from=find_token(text)) != text
    assert "Found: 0" in call_tool(wrapped, continue_from=token, find="secret")


def test_a_token_belongs_to_one_reply_of_one_tool():
    wrapped, other = (observed(["offers.flight"], 200)(search) for _ in range(2))
    first, second = (find_token(wrapped("CA")) for _ in range(2))
    assert first != second
    assert other("down", continue_from=first).startswith("[Expired")
    for token in ("2", "x.0.2", first.replace(".0.", ".9."), first[:-1] + "0"):
        assert wrapped("down", continue_from=token).startswith("[Expired")
    assert wrapped(continue_from=first + "99").startswith("[No such page")


@pytest.mark.parametrize("limit", [("MAX_STORED_CHARS", 5000), ("MAX_STORED_SECONDS", 0.2)])
def test_the_store_is_bounded_in_size_and_age(monkeypatch, limit):
    monkeypatch.setattr(wrapper, *limit)
    wrapped = observed(["offers.flight"], 200)(search)
    token = find_token(wrapped("CA"))
    time.sleep(0.25)
    latest = find_token(wrapped("CA", 900))  # alone, it is larger than the store
    assert wrapped(continue_from=latest).startswith("offers")
    assert wrapped(continue_from=token).startswith("[Expired")


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_text_offers_only_what_the_tool_takes(lang):
    document = "".join(f"# Part {n}\n\n{'word ' * 200}\n\n" for n in range(20))
    wrapped = observed(None, 400, lang=lang)(lambda: document)
    text = wrapped()
    assert not re.search("section|page=|章节", text)
    assert "word" in wrapped(continue_from=find_token(text))


def test_every_exception_passes(tool):
    def fail_later():
        yield {"n": 1}
        raise KeyError("n")

    with pytest.raises(TimeoutError, match="down"):
        call_tool(observed(["offers"])(tool), "down")
    for lazy_tool in (fail_later, lambda: map(dict, fail_later()), lambda: {"n": fail_later()}):
        with pytest.raises(KeyError):
            observed(["n"])(lazy_tool)()


def test_a_users_own_error_object_still_meets_the_whitelist():
    @dataclass
    class Reply:
        status: str = "error"
        is_error: bool = True
        key: str = "secret"

    assert observed(["status"])(Reply)() == "status: error"


def test_a_real_mcp_client_sees_errors_descriptions_and_pages():
    server, charges = MCPServer("shop"), []

    @server.tool()
    @observed(["offers.flight"], 200)
    def charge_card(origin: str) -> dict:
        """Charge the card."""
        charges.append(origin)
        if origin == "refused":
            return CallToolResult(content=[TextContent(type="text", text="No.")], is_error=True)
        return search(origin)

    async def run_session():
        async with Client(server) as client:
            (listed,) = (await client.list_tools()).tools
            replies = [
                await client.call_tool("charge_card", {"origin": o})
                for o in ("down", "refused", "CA")
            ]
            token = find_token(replies[-1].content[0].text)
            replies.append(
                await client.call_tool("charge_card", {"origin": "CA", "continue_from": token})
            )
            return listed.input_schema["properties"], replies

    properties, replies = asyncio.run(run_session())
    assert all(properties[name]["description"] for name in ("continue_from", "find"))
    assert [reply.is_error for reply in replies] == [True, True, False, False]
    assert (replies[1].content[0].text, charges) == ("No.", ["down", "refused", "CA"])
    first, second = (list_flights(reply.content[0].text) for reply in replies[2:])
    assert second[0] == f"CA{len(first)}"


def test_the_signature_and_hints_survive_a_second_decorator(tool):
    wrapped = functools.wraps(observed(["offers"])(tool))(lambda *args, **kwargs: None)
    arguments = inspect.signature(wrapped).bind("CA")
    arguments.apply_defaults()
    assert (arguments.args, arguments.kwargs) == (("CA", 90), {"continue_from": "", "find": ""})
    hints = {"origin": str, "limit": Decimal, "continue_from": str, "find": str, "return": str}
    assert typing.get_type_hints(wrapped) == hints
    assert (wrapped.__name__, wrapped.__doc__) == (tool.__name__, "Find flights.")
    assert tool.__annotations__["return"] is dict


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated eagerly")
def test_an_annotation_may_name_a_class_that_is_defined_later():
    code = "@observed(['n'])\ndef get_seat(seat: Seat) -> Seat: return seat\nclass Seat: n = 1"
    exec(code, namespace := {"observed": observed})
    assert typing.get_type_hints(namespace["get_seat"])["seat"] is namespace["Seat"]
    assert namespace["get_seat"]({"n": 1}) == "n: 1"


def test_a_coroutine_is_awaited_whatever_returns_it():
    class Searcher:
        async def __call__(self, origin, limit):
            return search(origin, limit)

    for tool in (Searcher(), lambda *args: search_async(*args)):
        assert asyncio.run(observed(["offers.flight"])(tool)("CA", 1)) == "offers.flight: CA0"


def test_a_tool_may_yield_records():
    async def stream():
        yield {"n": 1}
        yield {"n": 2}

    assert call_tool(observed(["n"])(stream)) == "(2 records):\nn\n1\n2"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("hello", ["hello"]),
        (42, ["42"]),
        (["a.txt", "b.txt"], ["a.txt", "b.txt"]),
        (subprocess.CompletedProcess(["ls"], 3, "out", "err"), ["3", "out", "err"]),
    ],
)
def test_a_reply_without_fields_needs_none(reply, expected):
    text = observed()(lambda: reply)()
    assert all(part in text for part in expected)


@pytest.mark.parametrize(
    ("fields", "reply"), [(["price"], "Service unavailable"), (None, {"a": 1}), (["a"], [(1, 2)])]
)
def test_a_reply_that_cannot_be_read_is_not_blamed_on_the_tool(fields, reply):
    assert observed(fields)(lambda: reply)() == UNREADABLE


def test_a_programmers_mistake_is_raised():
    with pytest.raises(ValueError, match="rename"):
        observed(["a"])(lambda find: {})
    with pytest.raises(ValueError, match="a list of names"):
        observed(search)
    with pytest.raises(ValueError, match="at least 150"):
        observed(["a"], 50)
    with pytest.raises(ValueError, match="find"):
        observed(["a"])(search)("down", find=3)
    with pytest.raises(TypeError, match="origin"):
        observed(["a"])(search)()
