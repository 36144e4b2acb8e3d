"""What a tool's wrapper needs: `*`, JSON in strings, `find` and `pages`."""

import json
import random
import re

import pytest
from reading import NASTY, every_page, leaves, random_data, read_table

import observe_pipeline as op
from observe_pipeline import list_fields, observe_pipeline, pages

USERS = {"u10": {"name": "B", "key": "secret", "age": 3}, "u9": {"name": "A", "key": "secret"}}


@pytest.mark.parametrize(
    ("raw", "fields", "text"),
    [
        ({"users": USERS}, "users.*.name", "users.* (2 records):\n<key>|name\nu9|A\nu10|B"),
        ({"users": {7: USERS["u9"]}}, "users.*.name", "users.7.name: A"),
        (USERS, "*.name u10.age", "u9.name: A\nu10.name: B\nu10.age: 3"),
        ({"files": {"_a": 1, "b": 2}}, "files.*", "files._a: 1\nfiles.b: 2"),
        ({"b": {"c": 2}, "a": 1}, "*", "a: 1\nb.c: 2"),
        ({"*": 1, "key": "secret"}, '"*"', '"*": 1'),
        ({"*.js": 1, "key": "secret"}, "*.js", '"*.js": 1'),
        ({"body": json.dumps({"in": json.dumps(USERS)})}, "body.in.u9.name", "body.in.u9.name: A"),
        ({"body": b' [{"n": 1.50, "key": "secret"}]'}, "body.n", "body.n: 1.50"),
        ({"body": '{"n": 1}'}, "body", r'body: "{\"n\": 1}"'),
    ],
)
def test_paths(raw, fields, text):
    assert observe_pipeline(raw, fields.split()) == text


def test_the_fields_inside_a_string_are_listed():
    assert list_fields({"body": '{"n": 1}', "note": "{n}"}) == ["body", "body.n", "note"]


@pytest.mark.filterwarnings("ignore::observe_pipeline.UnmatchedFieldWarning")
@pytest.mark.parametrize("seed", range(100))
def test_a_star_passes_exactly_the_paths_that_fit_it(seed):
    rng, count = random.Random(seed), iter(range(10**6))
    raw = random_data(rng, lambda: f"t{next(count)}z", keys=["a", "b", "c", "d"])
    patterns = [rng.choices("ab**", k=rng.randint(2, 3)) for _ in range(2)]

    def fits(path, pattern):
        pairs = zip(pattern, path, strict=False)
        return len(path) >= len(pattern) and all(wanted in (key, "*") for wanted, key in pairs)

    text = "\n".join(every_page(raw, [".".join(pattern) for pattern in patterns], 400))
    allowed = {v for path, v in leaves(raw) if any(fits(path, pattern) for pattern in patterns)}
    found = set(re.findall(r"t\d+z", text))
    assert found == allowed or (found < allowed and "nested" in text)


@pytest.mark.parametrize("seed", range(40))
def test_find_keeps_the_records_whose_named_values_contain_the_text(seed):
    rng = random.Random(seed)
    rows = [{key: rng.choice(NASTY) for key in ("price", "b", "key")} for _ in range(200)]
    find = rng.choice(["PRICE", "中文", "1", '"'])
    named = [{"price": row["price"], "b": row["b"]} for row in rows]
    expected = [row for row in named if any(find.lower() in v.lower() for v in row.values())]
    text = observe_pipeline({"v": rows}, ["v.price", "v.b"], 10**6, find=find)
    table, _, notice = text.rpartition("\n")
    assert read_table(table) == expected
    assert notice.startswith(f"[Found: {len(expected)} of 200 records contain ")


@pytest.mark.parametrize(
    ("raw", "fields", "find", "text", "counts"),
    [
        ({"v": [*USERS.values()], "n": 2}, "v.name n", "secret", "n: 2\n", "0 of 2 records"),
        ({"users": USERS}, "users.*.name", "U9", "users.u9.name: A\n", "1 of 2 records"),
        ({"v": {f"k{n}": n for n in range(20)}}, "v", "K7", "v.k7: 7\n", "1 of 20 records"),
        ([{"v": [{"n": 1}, {"n": 2}]}], "v.n", "2", "v.n: 2\n", "1 of 2 records"),
        (
            {"log": "ok\nStraße\nok", "n": 1},
            "log n",
            "STRASSE",
            "log: Straße\nn: 1\n",
            "1 of 3 lines",
        ),
        (op.read_output("a\nFAIL\nb", 1), "", "fail", "exit_code: 1\n> FAIL\n", "1 of 3 lines"),
        (op.read_document("# A\n\nb"), "", "c", "", "0 of 2 lines"),
        ({"n": 1}, "n", "2", "", "0 of 1 records"),
    ],
)
def test_find(raw, fields, find, text, counts):
    notice = f'[Found: {counts} contain "{find}"]'
    assert observe_pipeline(raw, fields.split(), find=find) == text + notice


def test_pages_reads_the_reply_once():
    texts = list(pages(({"id": n} for n in range(900)), ["id"], 200))
    assert [row["id"] for text in texts for row in read_table(text)] == list(map(str, range(900)))


def test_find_keeps_a_single_record_whole_if_a_field_beside_its_list_matches():
    reply = {"tags": ["a", "b"], "name": "SFO"}
    text = observe_pipeline(reply, ["tags", "name"], find="sfo")
    assert text == 'tags: [a, b]\nname: SFO\n[Found: 1 of 1 records contain "sfo"]'
