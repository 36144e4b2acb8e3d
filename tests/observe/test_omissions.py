"""Null fields, empty results, further batches, duplicate columns and whitespace are all visible."""

import itertools
import random
import re
import sqlite3
import subprocess

import pytest

from observe_pipeline import observe_pipeline, pages, read_document, read_file, read_output

MORE = "[Partial: the source has more records, says {}]"
ITEMS = [{"id": 1}, {"id": 2}]
TABLE = "items (2 records):\nid\n1\n2"


@pytest.mark.parametrize(
    ("raw", "fields", "expected"),
    [
        ({"a": {"n": 1, "x": " ", "y": None}}, "a", "a.n: 1\n[Missing: a.x, a.y have no value]"),
        ({"n": 1, "a": {"x": None}}, "n a", "n: 1\n[Missing: a has no value]"),
        ({"n": 1, "x": None}, "*", "n: 1\n[Missing: x has no value]"),
        (
            {"a": {"_x": 1, "y": None}},
            "a",
            "[Missing: a.y has no value]\n[Left out: 1 key(s) starting with _]",
        ),
        (
            [{"id": 1, "x": None}, {"id": 2, "x": 3}],
            "id x",
            "(2 records):\nid|x\n1|<missing>\n2|3",
        ),
        (
            {"by": {"a": {"n": 1, "x": None}, "b": {"n": 2, "x": ""}}},
            "by.*.n by.*.x",
            "by.* (2 records):\n<key>|n\na|1\nb|2\n[Missing: by.*.x has no value]",
        ),
    ],
)
def test_null_field_gets_notice(raw, fields, expected):
    assert observe_pipeline(raw, fields.split()) == expected


def test_notice_names_first_null_fields_and_counts_rest():
    raw = {"a": {"n": 1} | {f"field_{n:02}": None for n in range(40)}}
    names = ", ".join(f"a.field_{n:02}" for n in range(5))
    assert observe_pipeline(raw, ["a"]) == f"a.n: 1\n[Missing: {names} and 35 more have no value]"


@pytest.mark.parametrize(
    "offers",
    [
        [{"id": "MU", "price": None}, {"id": "CA", "price": 5}],
        [{"id": "MU"}, {"id": "CA", "price": 5}],
        {"id": ["MU", "CA"], "price": [None, 5]},
    ],
)
def test_gap_in_found_record_gets_notice(offers):
    assert observe_pipeline({"offers": offers}, ["offers.id", "offers.price"], find="mu") == (
        'offers.id: MU\n[Missing: offers.price has no value]\n[Found: 1 of 2 records contain "mu"]'
    )


def test_gap_in_wide_record_is_listed():
    rows = [{f"column_{k:02}": f"{n}.{k}" for k in range(40)} for n in (1, 2)]
    rows[1]["column_07"] = None
    assert "\n <missing>: column_07\n" in "".join(pages(rows, ["*"], 300))


@pytest.mark.filterwarnings("ignore::observe_pipeline.UnmatchedFieldWarning")
@pytest.mark.parametrize("seed", range(150))
def test_each_requested_value_is_unchanged_or_announced(seed):
    rng, counter = random.Random(seed), itertools.count()

    def make_record():
        def make_value():
            token = rng.choice(["t{}z", " t{}z", "t{}z  "]).format(next(counter))
            return rng.choice([token, token, token, None, "", " "])

        return {key: make_value() for key in "xyz"}

    raw = make_record() | {"one": make_record()}
    raw["many"] = [make_record() for _ in range(rng.randint(1, 4))]
    fields = rng.sample(["x", "y", "absent", "one.x", "one.y", "many.x", "many.y"], 3)
    fields += rng.sample(["one", "many"], rng.randint(0, 1))
    text = observe_pipeline(raw, fields, 10**6)
    listed = re.findall(r"^\[(?:Missing|Not found): (.*?)(?: ha(?:s|ve) no value)?\]$", text, re.M)
    announced = set(", ".join(listed).split(", "))

    requested = {f"{name}.{key}" for name in {"one", "many"} & set(fields) for key in "xyz"}
    for name in requested | set(fields) - {"one", "many"}:
        parent, _, key = name.rpartition(".")
        records = raw["many"] if parent == "many" else [raw.get(parent, raw)]
        values = [value for record in records if (value := record.get(key)) and value.strip()]
        for value in values:
            assert (value if value == value.strip() else f'"{value}"') in text
        assert bool({name, parent or name} & announced) == (not values)
        if 0 < len(values) < len(records):
            assert re.search(r"<missing>|^many \(.*more empty", text, re.M)


@pytest.mark.parametrize(
    ("status", "names"),
    [
        ({"success": False, "message": "quota"}, "success, message"),
        ({"errcode": 45009, "errmsg": "quota", "hint": None}, "errcode, errmsg"),
    ],
)
def test_empty_result_names_other_keys(status, names):
    text = observe_pipeline(status | {"items": []}, ["items.id"])
    assert text == f"items: [] (0 records)\n[Left out: the reply also has {names}]"
    notice = "\n[Left out: the reply also has success]" if "success" in status else ""
    assert observe_pipeline(status | {"items": ITEMS}, ["items.id"]) == TABLE + notice


@pytest.mark.parametrize(
    ("extra", "key"),
    [
        ({"has_more": True}, "has_more"),
        ({"nextPageToken": "secret"}, "nextPageToken"),
        ({"pageInfo": {"hasNextPage": True, "endCursor": "secret"}}, "pageInfo.hasNextPage"),
        ({"links": {"next": "/secret"}}, "links.next"),
        ({"has_more": False, "next_cursor": "secret"}, None),
        ({"next": None}, None),
        ({"response_metadata": {"next_cursor": ""}}, None),
    ],
)
def test_further_batch_gets_notice(extra, key):
    expected = f"{TABLE}\n{MORE.format(key)}" if key else TABLE
    assert observe_pipeline({"items": ITEMS} | extra, ["items.id"]) == expected


def test_named_or_unrelated_continuation_key_gets_no_notice():
    raw = {"items": ITEMS, "has_more": True}
    assert observe_pipeline(raw, ["items.id", "has_more"]) == f"{TABLE}\nhas_more: true"
    assert observe_pipeline({"song": "A", "next": "B"}, ["song"]) == "song: A"


def test_continuation_check_does_not_consume_named_generator():
    raw = {"items": ITEMS, "links": iter(["a", "b", "c"])}
    assert observe_pipeline(raw, ["items.id", "links"]) == f"{TABLE}\nlinks: [a, b, c]"


@pytest.mark.parametrize("source", ["file", "cursor"])
def test_duplicate_column_is_shown_or_announced(source, tmp_path):
    (path := tmp_path / "scores.csv").write_text("name,score,score\nA,1,2\n")
    database = sqlite3.connect(":memory:")

    def read_source():
        query = "select 'A' name, 1 score, 2 score"
        return read_file(path) if source == "file" else database.execute(query)

    notice = "[Left out: the reply also has score_3]"
    assert observe_pipeline(read_source(), ["score"]) == f"score: 1\n{notice}"
    assert observe_pipeline(read_source(), ["score", "score_3"]) == "score: 1\nscore_3: 2"
    assert observe_pipeline(read_source(), ["name"]) == "name: A"
    database.close()


def test_padded_cells_are_quoted():
    rows = [{"name": name} for name in ("bob", "bob ", "\tbob")]
    assert observe_pipeline(rows, ["name"]) == '(3 records):\nname\nbob\n"bob "\n"\\tbob"'


@pytest.mark.parametrize("reader", [read_document, read_output])
def test_diff_keeps_trailing_spaces(reader):
    assert observe_pipeline(reader("-a = 1\n+a = 1  \n")) == "> -a = 1\n> +a = 1  ¶"


def test_spaces_that_erase_a_progress_line_are_dropped():
    assert observe_pipeline(read_output("loading\rdone   \n+a \n")) == "> done\n> +a ¶"


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (0, "<reply>: 0"),
        ("19.90", "<reply>: 19.90"),
        (["a.txt", "b.txt"], "<reply>: [a.txt, b.txt]"),
        ([], "[Empty: there are 0 records]"),
        (
            subprocess.CompletedProcess(["ls", "secret"], 2, b"a.txt\n", b"denied \xff\n"),
            "exit_code: 2\n> a.txt\n> denied \\xff",
        ),
        (subprocess.CompletedProcess(["true"], 0), "exit_code: 0"),
    ],
)
def test_reply_without_fields_is_shown(raw, expected):
    assert observe_pipeline(raw) == expected
    assert list(pages(raw)) == [expected]


def test_records_in_list_still_need_fields():
    with pytest.raises(ValueError, match="name the fields"):
        observe_pipeline(["a", [{"key": "secret"}]])
