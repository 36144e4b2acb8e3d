"""A table is recognised in each shape that APIs give it."""

import pytest

from observe_pipeline import observe_pipeline

USERS = {"u1": {"name": "Ann", "age": 30}, "u2": {"name": "Bo", "age": 41}}


@pytest.mark.parametrize(
    ("raw", "fields", "expected"),
    [
        ({"t": [1, 2], "v": [5, None]}, "t v", "(2 records):\nt|v\n1|5\n2|<missing>"),
        (
            {"day": {"unit": "C", "t": [1, 2], "v": [5, 6]}},
            "day.unit day.t day.v",
            "day.unit: C\nday (2 records):\nt|v\n1|5\n2|6",
        ),
        ({"t": [1, 2], "v": [5, 6, 7]}, "t v", "t: [1, 2]\nv: [5, 6, 7]"),
        ({"t": [1, 2], "a": {"v": [5, 6]}}, "t a", "t: [1, 2]\na.v: [5, 6]"),
        ({"users": USERS}, "users", "users.* (2 records):\n<key>|age|name\nu1|30|Ann\nu2|41|Bo"),
        ({"users": USERS}, "users.u1.age users.u2.age", "users.u1.age: 30\nusers.u2.age: 41"),
        ({"v": {"a": {"x": 1}, "b": {"y": 2}}}, "v", "v.a.x: 1\nv.b.y: 2"),
    ],
)
def test_shape_decides_between_table_and_fields(raw, fields, expected):
    assert observe_pipeline(raw, fields.split()) == expected


def test_nested_parallel_lists_share_first_page():
    result = {"timestamp": list(range(1000, 1900)), "quote": [{"volume": list(range(900))}]}
    text = observe_pipeline({"result": [result]}, ["result.timestamp", "result.quote.volume"])
    assert text.startswith("result (900 records):\ntimestamp|volume\n1000|0\n1001|1\n")


@pytest.mark.parametrize(("extra", "fields"), [({}, ["city", "code"]), ({"n": 2}, ["*"])])
def test_find_keeps_parallel_lists_paired(extra, fields):
    raw = {"city": ["Oslo", "Rome", "Bern"], "code": ["RO1", "OS2", "BE3"]} | extra
    text = observe_pipeline(raw, fields, find="os")
    assert "city|code\nOslo|RO1\nRome|OS2\n" in text
    assert text.endswith('[Found: 2 of 3 records contain "os"]')


def test_find_keeps_whole_keyed_record():
    assert observe_pipeline({"users": USERS}, ["users"], find="bo") == (
        'users.u2.age: 41\nusers.u2.name: Bo\n[Found: 1 of 2 records contain "bo"]'
    )


def test_columns_take_shortest_unique_names():
    rows = [{"id": n, "author": {"id": n, "login": n}, "head": {"repo": {"id": n}}} for n in (1, 2)]
    text = observe_pipeline(rows, ["id", "author.id", "author.login", "head.repo.id"])
    assert text.split("\n")[1] == "id|author.id|login|repo.id"
