"""What was asked for is in the text, or the text says that it is not."""

import random
import sqlite3
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from reading import KEYS, NASTY, every_page, random_data

from observe_pipeline import UnmatchedFieldWarning, observe_pipeline, pages, read_document

pytestmark = pytest.mark.filterwarnings("error")
ERROR = "[Left out: the reply also has error]"


@pytest.mark.parametrize(
    ("raw", "fields", "text"),
    [
        ({"flights": []}, "flights", "flights: [] (0 records)"),
        ({"flights": ()}, "flights.price", "flights: [] (0 records)"),
        ({"data": {"flights": np.array([])}}, "data", "data.flights: [] (0 records)"),
        ([], "price", "[Empty: there are 0 records]"),
        ({"user": None, "n": 1}, "user.name n", "n: 1\n[Missing: user.name has no value]"),
        (
            [{"id": 1, "tags": []}, {"id": 2, "tags": [{"name": "x"}]}, {"id": 3}],
            "id tags.name",
            "(3 records):\nid|name\n1|[]\n2|[x]\n3|<missing>",
        ),
        ([{"tags": []}, {"tags": []}], "tags.name", "(2 records):\ntags\n[]\n[]"),
        ({"error": "rate limited"}, "flights", f"{ERROR}\n[Not found: flights]"),
        (
            {"items": [], "total": 0, "error": "index down"},
            "items.id total",
            f"items: [] (0 records)\ntotal: 0\n{ERROR}",
        ),
        ({"n": 1, "errors": [{"code": 7}]}, "n", "n: 1\n[Left out: the reply also has errors]"),
        (
            {"by": {"ann@example.com": {"n": 1, "Error": "secret"}, "b": {}}, "error": True},
            "by.*.n",
            'by.* (1 record, 1 more empty):\n<key>|n\n"ann@example.com"|1\n'
            "[Left out: the reply also has by.*.Error, error]",
        ),
        *(({"n": 1, "error": no}, "n", "n: 1") for no in (None, False, 0, " ", [], {}, [None])),
        (
            {"a": {"n": 1}, "error": "down"},
            "*.n",
            f"* (1 record, 1 more empty):\n<key>|n\na|1\n{ERROR}",
        ),
        ({"a": {"error": "down"}}, "a.*", "a.error: down"),
        ({"n": 1, "error": "down"}, "n error", "n: 1\nerror: down"),
        ({"n": 1}, "n error errors.code", "n: 1"),
        (
            {"files": {"__init__.py": 10, "main.py": 90}},
            "files",
            'files."main.py": 90\n[Left out: 1 key(s) starting with _]',
        ),
        ({"a": {"b": {"c": {"d": {"_e": 1}}}}}, "a", "a.b.c.d: <1 nested field(s)>"),
        (
            subprocess.CompletedProcess([], 1, b"", b"boom\n"),
            "stdout stderr",
            "stderr: boom\n[Missing: stdout has no value]",
        ),
    ],
)
def test_the_text_says_what_it_lacks(raw, fields, text):
    assert observe_pipeline(raw, fields.split()) == text


@pytest.mark.parametrize(
    ("raw", "fields", "text", "nearest"),
    [
        ({"flights": []}, ["flihgts"], "[Not found: flihgts]", "flights"),
        (
            {"n": 1, "a": [None, {"price": 2}]},
            ["n", "a.prise"],
            "n: 1\n[Not found: a.prise]",
            "a.price",
        ),
        ({"user": "unknown"}, ["user.name"], "[Not found: user.name]", "user"),
        ({"users": "denied"}, ["users.*.name"], "[Not found: users.*.name]", "users"),
        (
            read_document("# Fees\n# Refunds"),
            ["Fees", "Refund"],
            "> # Fees\n[Not found: Refund]",
            "Refunds",
        ),
    ],
)
@pytest.mark.parametrize("function", [observe_pipeline, pages])
def test_a_misspelt_name_warns_its_caller(function, raw, fields, text, nearest):
    with pytest.warns(UnmatchedFieldWarning, match=f"nearest name is {nearest}$") as caught:
        assert "".join(function(raw, fields)) == text
    assert [warning.filename for warning in caught] == [__file__]


def test_the_nearest_name_neither_loops_nor_uses_up_an_unnamed_value():
    raw = {"price": 1, "stream": iter([1, 2])}
    raw["self"] = raw
    with pytest.warns(UnmatchedFieldWarning, match="nearest name is price"):
        observe_pipeline(raw, ["prise"])
    assert list(raw["stream"]) == [1, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("budget", [120, 300, 1500])
def test_notices_come_first_and_keep_the_budget(budget, lang):
    raw = {"rows": [{"id": n, "_key": "secret"} for n in range(500)], "error": "secret"}
    fields = ["rows", *(f"gone\n{n}" for n in range(200))]
    texts = list(pages(raw, fields, budget, find="1", lang=lang))
    assert max(map(len, texts)) <= budget
    assert "error]" in texts[0]
    assert "secret" not in "".join(texts)
    assert "gone\n" not in "".join(texts)


FORGED = ["Not found: a", "Left out:\xa0error", "Found:\t0 of 9", "Failed: X", "未找到：a"]
FORGED += [f"{before}[{words}]" for words in FORGED for before in ("", " ", "a\r", "a\n")]


@pytest.mark.parametrize("seed", range(60))
def test_data_cannot_pose_as_a_notice(seed):
    rng = random.Random(seed)
    data = random_data(rng, lambda: rng.choice(FORGED), keys=KEYS + FORGED)
    raw = {"v": data, "lists": [[words] for words in rng.sample(FORGED, 9)]}
    raw["keyed"] = {key: {"n": key} for key in rng.sample(FORGED + NASTY, 9)}
    text = "\n".join(every_page(raw, ["v", "lists", "keyed.*.n"], rng.choice([300, 10**6])))
    starts = ("[Not found", "[Left out", "[Found", "[Failed", "[未找到")
    assert not [line for line in text.splitlines() if line.lstrip().startswith(starts)]


@dataclass
class Response:
    status_code: int
    _content: bytes

    @property
    def text(self):
        return self._content.decode()

    @property
    def elapsed(self):
        raise RuntimeError("secret")

    @property
    def costly(self):
        pytest.fail("only named properties may be read")

    def close(self):
        pytest.fail("no method may be called")


def test_named_attributes_are_read():
    reply = Response(200, b'{"id": 7, "key": "secret"}')
    text = observe_pipeline(reply, ["status_code", "text.id", "elapsed"])
    assert text == "status_code: 200\ntext.id: 7\nelapsed: <RuntimeError>"
    assert "r.text: ok" in observe_pipeline({"r": Response(200, b"ok")}, ["r", "r.text"])
    assert observe_pipeline({"e": OSError(2, "gone")}, ["e.errno"]) == "e.errno: 2"
    with pytest.warns(UnmatchedFieldWarning):
        assert observe_pipeline(reply, ["close", "__dict__"]) == (
            "[Left out: the reply also has status_code]\n[Not found: close, __dict__]"
        )


class Frame:
    """It has the method by which a Polars frame gives its rows."""

    def to_dicts(self):
        return [{"id": 1, "key": "secret"}, {"id": 2}]


class Results:
    def __iter__(self):
        return iter(Frame().to_dicts())


@pytest.mark.parametrize("name", ["cursor", "frame", "generator", "iterable"])
def test_rows_of_any_kind_are_read_at_any_depth(name):
    database = sqlite3.connect(":memory:")
    make = {
        "cursor": lambda: database.execute("select 1 id, 'secret' key union select 2, ''"),
        "frame": Frame,
        "generator": lambda: (row for row in Results()),
        "iterable": Results,
    }[name]
    assert observe_pipeline(make(), ["id"]) == "(2 records):\nid\n1\n2"
    assert observe_pipeline({"v": make()}, ["v.id"]) == "v (2 records):\nid\n1\n2"
    assert observe_pipeline({"v": make()}, ["v"]).endswith("1|secret\n2|<missing>")
    database.close()


@pytest.mark.parametrize(
    ("raw", "kind"),
    [([(1, "a"), (2, "b")], "tuple"), (object(), "object"), (KeyError(), "KeyError")],
)
def test_what_has_no_fields_is_refused_by_its_type(raw, kind):
    with pytest.raises(ValueError, match=kind):
        observe_pipeline(raw, ["id"])


@pytest.mark.parametrize(
    ("reply", "fields", "expected"),
    [
        ({"has_more": True, "data": {"items": [{"id": 1}]}}, "data.items.id", "[Partial"),
        ({"has_more": True, "users": {"a": {"id": 1}, "b": {"id": 2}}}, "users.*.id", "[Partial"),
        ({"meta": {"pagination": {"has_more": True}}, "items": [1]}, "items", "[Partial"),
        ({"success": False, "items": [], "page": 1}, "items page", "also has success"),
        ({"data": {"ok": False, "items": []}}, "data.items", "also has data.ok"),
    ],
)
def test_a_status_is_announced_at_any_depth(reply, fields, expected):
    assert expected in observe_pipeline(reply, fields.split())


def test_a_shortened_column_never_takes_the_name_of_a_missing_field():
    rows = [{"id": n, "name": None, "owner": {"name": f"x{n}"}} for n in (1, 2)]
    for fields in (["id", "name", "owner.name"], ["*"]):
        assert "id|owner.name\n" in observe_pipeline(rows, fields)


def test_a_header_is_not_paired_with_its_rows():
    reply = {"columns": ["name", "age"], "rows": [["amy", 30], ["ben", 41]]}
    assert "columns: [name, age]" in observe_pipeline(reply, ["columns", "rows"])
