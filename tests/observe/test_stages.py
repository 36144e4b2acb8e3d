"""The first three stages, case by case."""

import base64
import copy
import datetime as dt
import enum
import http
import json
import random
import re
import uuid
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from reading import random_data

from observe_pipeline import denoise, list_fields, observe_pipeline, observe_with_account

NOTHING = "[Missing: v has no value]"


def private(count):
    return f"[Left out: {count} key(s) starting with _]"


def shown(value):
    return observe_pipeline({"v": value}, ["v"], 10**6).removeprefix("v: ")


@pytest.mark.parametrize(
    ("raw", "fields", "text"),
    [
        (
            {"flight": "CA1", "seats": 0, "price": None},
            "flight seats price",
            "flight: CA1\nseats: 0\n[Missing: price has no value]",
        ),
        ({"price": None}, "price", "[Missing: price has no value]"),
        ("[1, 2]", "*", "<reply>: [1, 2]"),
        ('"ok"', "*", "<reply>: [ok]"),
        ({"user": {"name": "A", "ssn": "1"}}, "user.name", "user.name: A"),
        ({"user": '{"name": "A", "ssn": "1"}'}, "user.name", "user.name: A"),
        (
            {"user": ["ssn", {"name": "A"}]},
            "user.name",
            "user (1 record, 1 more empty):\n#|name\n2|A",
        ),
        ([{"a": 1}, {}, {"a": 3}], "a", "(2 records, 1 more empty):\n#|a\n1|1\n3|3"),
        ({"v": [7, {"a": 1}]}, "v", "v (2 records):\n<item>|a\n7|<missing>\n<missing>|1"),
        ({"a.b": 1, "a": {"b": 2}}, '"a.b"', '"a.b": 1'),
        (
            {"a.b": {"x": 1, "y": 2}, "a": {"b": {"y": 3}}},
            'a.b.x "a.b".y',
            '"a.b".x: 1\n"a.b".y: 2',
        ),
        ({"m": {10: "b", 2: "a"}}, "m", "m.2: a\nm.10: b"),
        ({"m": dict.fromkeys(["0.5", "-2", "0.25"], 1)}, "m", 'm.-2: 1\nm."0.25": 1\nm."0.5": 1'),
        ({"1.10": 1, "1.9.2": 2, "1.9": 3}, "*", '"1.9": 3\n"1.9.2": 2\n"1.10": 1'),
        ({"row10": 1, "row9": 2}, "*", "row9: 2\nrow10: 1"),
        ({"id": 1, "ID": 2, "user_id": 3, "user_id.x": 4}, "user_id", "user_id: 3"),
        ({"a": {"x": 1, "y": 2}, "b": 3}, "a.y b a.x", "a.y: 2\nb: 3\na.x: 1"),
        ({"a": {"z": 1, "y": 2, "x": 3}}, "a.z a", "a.z: 1\na.x: 3\na.y: 2"),
        ({"m": {"k8s.io/app": "web", "k8s": 1}}, "m.k8s.io/app", 'm."k8s.io/app": web'),
        ({"m": {"k8s.io/app": "web"}}, 'm."k8s.io/app"', 'm."k8s.io/app": web'),
        ({"a.b": 1, "a": {"b": 2, "c": 3}}, "a.b", '"a.b": 1\na.b: 2'),
        ({"sales": {2024: 5, 2025: 6}}, "sales.2025", "sales.2025: 6"),
        ({"a": {"_id": 1, "_x": 2, "n": {"_y": 3}}}, "a._id a", f"a._id: 1\n{private(2)}"),
        ({"_links": {"next": "/2", "_raw": 1}}, "_links", f"_links.next: /2\n{private(1)}"),
        ({"note": "ok\nprice: 1"}, "note", r'note: "ok\nprice: 1"'),
        ({"航班": "国航 CA1"}, "航班", "航班: 国航 CA1"),
        (
            '\ufeff{"a": 19.90, "b": 0.10000000000000000001}',
            "a b",
            "a: 19.90\nb: 0.10000000000000000001",
        ),
        ('{"a": 1}\r\n\r\n{"a": 2}\r\n', "a", "(2 records):\na\n1\n2"),
        ({"t": [1, None, 3]}, "t", "t: [1, <missing>, 3]"),
        ({"m": [[1, 2], [3, 4]]}, "m", "m (2 records):\n[1, 2]\n[3, 4]"),
        (
            [{"b": 1, "c": None}, {"a": 2}],
            "a b c",
            "(2 records):\na|b\n<missing>|1\n2|<missing>\n[Missing: c has no value]",
        ),
        ([{"u": "x"}, {"u": {"n": "y"}}], "u", "(2 records):\nu|n\nx|<missing>\n<missing>|y"),
        (
            [
                {"id": 1, "legs": [{"to": "A", "no": 5}, {"to": "B"}]},
                {"id": 2, "legs": [{"no": 7}]},
            ],
            "id legs.to legs.no",
            "(2 records):\nid|legs(to, no)\n1|[(A, 5), (B, <missing>)]\n2|[(<missing>, 7)]",
        ),
    ],
)
def test_the_text(raw, fields, text):
    assert observe_pipeline(raw, fields.split()) == text


def test_a_value_that_every_row_repeats_is_written_once():
    rows = [{"id": n, "currency": "Chinese yuan, CNY"} for n in range(4)]
    assert observe_pipeline(rows, ["id", "currency"]) == (
        '(4 records, each with currency="Chinese yuan, CNY"):\nid\n0\n1\n2\n3'
    )
    del rows[2]["currency"]
    assert "each" not in observe_pipeline(rows, ["id", "currency"])


def test_a_long_parent_is_written_once():
    raw = {"pull_request": dict.fromkeys("abcdef", 1), "z": 2}
    text = observe_pipeline(raw, ["pull_request", "z"])
    assert text == "pull_request:\n a: 1\n b: 1\n c: 1\n d: 1\n e: 1\n f: 1\nz: 2"


def test_records_that_share_no_keys_make_no_table_of_gaps():
    rows = [{f"k{n}": n} for n in range(3000)]
    lines = observe_pipeline({"v": rows}, ["v"], 10**6).split("\n")
    assert lines[:2] == ["v (3000 records):", "(absent key = no value)"]
    assert lines[2:] == [*(f"{{k{n}={n}}}" for n in range(3000))]


@dataclass(slots=True)
class User:
    name: str
    ssn: str


class Slots:
    __slots__ = ("name", "ssn")

    def __init__(self):
        self.name, self.ssn = "A", "1"


class Printed:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __str__(self):
        return " ".join(vars(self).values())


@pytest.mark.parametrize(
    "user",
    [
        Slots(),
        Printed(name="A", ssn="1"),
        pd.DataFrame({"name": ["A"], "ssn": ["1"]}).set_index("name"),
        pd.DataFrame({"name": ["A"], "ssn": ["1"]}).set_index("name", drop=False),
        User("A", "1"),
        namedtuple("Row", "name ssn")("A", "1"),
        SimpleNamespace(name="A", ssn="1"),
        defaultdict(list, name="A", ssn="1"),
        pd.DataFrame({"name": ["A"], "ssn": ["1"]}),
        np.array([("A", "1")], dtype=[("name", "U1"), ("ssn", "U1")]),
    ],
)
def test_any_kind_of_record_is_filtered_and_left_unchanged(user):
    before = repr(user)
    assert observe_pipeline(user, ["name"]) == "name: A"
    assert observe_pipeline({"user": user}, ["user.name"]) == "user.name: A"
    assert repr(user) == before


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (False, "false"),
        (np.int64(0), "0"),
        (np.bool_(False), "false"),
        (np.float32(0.1), "0.1"),
        (np.float64(2.5), "2.5"),
        (np.str_("a"), "a"),
        (np.array(3), "3"),
        (np.array([1, 2]), "[1, 2]"),
        (np.array([0.1, np.nan], dtype="float32"), "[0.1, <missing>]"),
        (np.ma.array([1, 2], mask=[0, 1]), "[1, <missing>]"),
        (np.datetime64("2027-01-02T03:04:05", "ns"), "2027-01-02T03:04:05"),
        (pd.Timestamp("2027-01-02 03:04"), "2027-01-02 03:04:00"),
        (dt.date(2027, 1, 2), "2027-01-02"),
        (dt.datetime(2027, 1, 2, 3, 4, tzinfo=dt.UTC), "2027-01-02 03:04:00+00:00"),
        (Decimal("19.90"), "19.90"),
        (Decimal("1E+3"), "1000"),
        (enum.Enum("State", {"OPEN": "open"}).OPEN, "open"),
        (enum.Enum("State", "OPEN SHUT").SHUT, "SHUT"),
        (http.HTTPStatus.NOT_FOUND, "404"),
        (dt.timedelta(minutes=-5), "-0:05:00"),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (Printed(_id="5f1"), "5f1"),
        (Printed(name="A", _key="secret"), f"v.name: A\n{private(1)}"),
        (pd.Series([1, 2], index=["a", "a"]), "v.a: [1, 2]"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"], index=["x"]), "v.index: x\nv.a: [1, 2]"),
        (pd.DataFrame({"n": [7, 3]}, index=[404, 500]), "v (2 records):\nindex|n\n404|7\n500|3"),
        (pd.DataFrame({"z": [7, 3], "a": [1, 2]}), "v (2 records):\nz|a\n7|1\n3|2"),
        (pd.Series(list("ccbbba")).value_counts(), "v.b: 3\nv.c: 2\nv.a: 1"),
        (pd.Series([9, 5], index=[500, 404]), "v.500: 9\nv.404: 5"),
        (OrderedDict(b=2, a=1), "v.b: 2\nv.a: 1"),
        (TimeoutError(), "TimeoutError"),
        (KeyError("sku"), "KeyError: 'sku'"),
        (FileNotFoundError(2, "No such file"), "FileNotFoundError: [Errno 2] No such file"),
        ("订单 7\n".encode(), "订单 7"),
        (b"\x1b[31mboom\r\n", "boom"),
        (b"caf\xe9", "<binary, 4 bytes>"),
        ("Allergy: nuts\rDose: 5mg", r'"Allergy: nuts\nDose: 5mg"'),
        ("5\b0 mg \x9b1m", r'"5\b0 mg \u009b1m"'),
        ("10%\x1b[3D55%\x1b[3D99%", "99%"),
        ({"b", "a"}, "[a, b]"),
        (object(), "<object>"),
        (" M staged or not", '" M staged or not"'),
        ("bob ", '"bob "'),
        ("\x1b[1;31mFAIL\x1b[0m", "FAIL"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("a 1%\nb 1%\n\x1b[2A\x1b[2Ka ok\n\x1b[2Kb ok\n", r'"a ok\nb ok"'),
        ("a\u202eb\ud800", r'"a\u202eb\ud800"'),
        (b"\x89PNG" + bytes(96), "<PNG, 100 bytes>"),
        (bytearray(3), "<binary, 3 bytes>"),
        ("see data:image/gif;base64,R0lGODlh end", "see <base64 image/gif, 6 bytes> end"),
    ],
)
def test_a_value_prints_as_people_write_it(value, text):
    assert shown(value) == text


@pytest.mark.parametrize(
    "empty",
    [
        *(None, float("nan"), "", " \t\n", "\u3000", "\x1b[0m", b"", {}, [None, {}]),
        *(np.nan, np.float32("nan"), np.datetime64("NaT", "s"), Decimal("NaN")),
        *(pd.NA, pd.NaT, {"a": {"b": {"c": {"d": {"e": [""]}}}}}),
    ],
)
def test_an_empty_value_is_dropped_at_any_depth(empty):
    assert shown(empty) == NOTHING
    assert shown({"a": [{"b": empty, "c": 1}]}) == "v.a.c: 1\n[Missing: v.a.b has no value]"


@pytest.mark.parametrize("size", [150, 151, 152, 3000])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_becomes_its_true_size(encode, size):
    blob = encode(random.Random(size).randbytes(size)).decode()
    assert shown(blob) == f"<base64, {size} bytes>"
    assert shown(f"before {blob} after").count(f"<base64, {size} bytes>") == 1


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_file_signature_is_detected_in_either_base64_alphabet(encode):
    assert shown(encode(b"\xff\xd8\xff\xfb" + bytes(86)).decode()) == "<base64 JPEG, 90 bytes>"


BLOB = base64.b64encode(random.Random(0).randbytes(300)).decode()


@pytest.mark.parametrize(
    "text",
    [
        *("x" * 400, "ACGT" * 100, "12345" * 80, "0aF9" * 100, "/some/long/Path" * 20),
        "/Users/MyName/MyApp/WebUi" * 12,
        *(f"https://example.com/file?signature={BLOB}", BLOB[:100]),
    ],
)
def test_text_that_is_no_blob_stays(text):
    assert shown(text) == text


@pytest.mark.parametrize("key", ["nextPageToken", "end_cursor", "continue", "next", "NextMarker"])
def test_a_cursor_stays_whole(key):
    assert observe_pipeline({key: BLOB}, [key]) == f"{key}: {BLOB}"


def test_a_blob_is_found_beside_punctuation():
    image = base64.b64encode(b"\x89PNG" + bytes(86)).decode()
    assert shown(f"img={image} or {BLOB}.") == "img=<base64 PNG, 90 bytes> or <base64, 300 bytes>."
    assert BLOB not in observe_pipeline({"discontinued": BLOB}, ["discontinued"])


@pytest.mark.parametrize("seed", range(60))
def test_denoising_by_column_matches_denoising_value_by_value(seed):
    def cleaned(value):
        if isinstance(value, dict):
            pairs = ((key, cleaned(item)) for key, item in value.items() if key != "_p")
            return {key: item for key, item in pairs if item is not None} or None
        if isinstance(value, list):
            items = list(map(cleaned, value))
            return items if not items or any(item is not None for item in items) else None
        return None if isinstance(value, str) and not value.strip() else value

    rng = random.Random(seed)
    raw = random_data(rng, lambda: rng.choice([0, False, 1.5, "a ", " "]), 1, ["a", "b", "c", "_p"])
    data = {"v": [raw, *raw.values(), raw]}
    assert denoise(data, ["v"]) == cleaned(data)


def test_three_levels_show_below_the_nearest_named_field():
    raw = {"a": {"b": {"c": {"d": {"e": {"f": 1}, "g": 2}, "list": [1, 2], "n": 3}}}}
    assert (
        observe_pipeline(raw, ["a"])
        == "a.b.c.d: <2 nested field(s)>\na.b.c.list: [1, 2]\na.b.c.n: 3"
    )
    assert "a.b.c.d.e.f: 1" in observe_pipeline(raw, ["a.b.c"])
    assert "a.b.c.d.e.f: 1" in observe_pipeline(raw, ["a", "a.b.c.d.e.f"])
    assert "7" not in shown([[[[[[7]]]]]])


def test_shared_parts_are_no_cycle():
    part = {"n": 1}
    for _ in range(60):
        part = {"a": part, "b": part}
    assert shown(part).count("<2 nested field(s)>") == 8


def test_shared_list_is_counted_for_each_record():
    tags = ["new", None, {"_id": 1}]
    records = [{"tags": tags}, {"tags": tags}]
    expected = observe_with_account(json.dumps(records), ["tags"])
    assert observe_with_account(records, ["tags"]) == expected


def test_array_under_private_key_is_dropped():
    assert shown({"n": 1, "_weights": np.zeros(2)}) == f"v.n: 1\n{private(1)}"


def cycles():
    record, items, family = {"n": 1}, [], {"children": []}
    record["v"] = record
    items += [items, items]
    family["children"] += [{"parent": family, "id": n} for n in range(3000)]
    return [(record, "v"), ({"v": items}, "v"), ({"v": items}, "v.n"), (family, "children")]


@pytest.mark.parametrize(("raw", "field"), cycles(), ids=range(4))
def test_a_structure_that_contains_itself_is_refused(raw, field):
    for work in (lambda: observe_pipeline(raw, [field]), lambda: list_fields(raw)):
        with pytest.raises(ValueError, match="contains itself"):
            work()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"schema_fields": "user_id"}, "a list of names"),
        ({"schema_fields": {"user": ["name"]}}, "a list of names"),
        ({"schema_fields": None}, "name the fields"),
        ({"schema_fields": ["id", 3]}, "Each field"),
        ({"max_chars": 20}, "too small for a notice"),
        ({"max_chars": 45}, "too small for a notice"),
        ({"max_chars": float("nan")}, "max_chars"),
        ({"page": 0}, "page"),
        ({"page": 1.5}, "page"),
        ({"lang": "fr"}, "choose from en, zh"),
        ({"raw": 'error {"id": 1}'}, "not valid JSON"),
        ({"raw": '{"id": 1}\n{"id": '}, "line 2"),
        ({"raw": "[" * 100_000}, "nested more than"),
        ({"raw": {"id": {1: "a", "1": "b"}}}, "read the same"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        observe_pipeline(**{"raw": {"id": "word " * 50}, "schema_fields": ["id"]} | change)


def test_the_account_lists_names_and_never_values():
    raw = {"flight": "CA1", "price": None, "crew": [{"name": "A", "ssn": "secret"}] * 2}
    raw |= {"log": "\x1b[31mlate", "extra": {"_id": "secret", "photo": b"\0secret"}}
    fields, before = ["flight", "price", "crew.name", "log", "extra", "prise"], copy.deepcopy(raw)
    text, account = observe_with_account(raw, fields)
    with pytest.warns(UserWarning, match="prise"):
        assert (text, raw) == (observe_pipeline(raw, fields), before)
    assert [tuple(row.values()) for row in account["removed"]] == [
        ("whitelist", "crew.ssn", "unnamed", 2),
        ("denoise", "extra._id", "private", 1),
        ("denoise", "extra.photo", "binary", 1),
        ("denoise", "log", "terminal", 1),
        ("denoise", "price", "empty", 1),
    ]
    assert account["unmatched"] == [{"field": "prise", "nearest": "price"}]
    assert "secret" not in json.dumps(account)


def test_the_account_measures_each_stage():
    raw = {"a": "word " * 99 + "end", "b": None, "c": 1}
    text, account = observe_with_account(raw, ["a", "b"], 200)
    sizes = {"raw": 521, "whitelist": 515, "denoise": 506, "structure": 527, "truncate": len(text)}
    assert account["sizes"] == sizes
    past_the_end = observe_pipeline(raw, ["a", "b"], 200, page=99)
    assert re.findall(r"\d+", past_the_end) == [str(account["pages"])]


def test_a_path_too_deep_for_the_call_stack_gets_a_message():
    raw = 1
    for _ in range(200):
        raw = {"a": [[[[[raw]]]]]}
    with pytest.raises(ValueError, match="nested more than"):
        observe_pipeline(raw, [".".join("a" * 200)])


def test_the_fields_may_be_an_iterator():
    assert observe_pipeline({"a": 1, "b": 2}, iter(["a"])) == "a: 1"
    assert observe_with_account({"a": 1, "b": 2}, iter(["a"]))[0] == "a: 1"
