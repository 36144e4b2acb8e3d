"""The fourth stage, and what must hold for any data at any budget."""

import copy
import itertools
import random
import re

import pytest
from reading import KEYS, NASTY, NOTICE, every_page, leaves, random_data, read_table

from observe_pipeline import list_fields, observe_pipeline, read_document, read_output

SEEDS = range(60)


def tokens(rng):
    """Makes values that each hold one token of their own, some of them long."""
    count = itertools.count(1)
    return lambda: f"t{next(count)}z " + rng.choice([*NASTY, "", "", "word " * rng.randint(1, 90)])


def test_a_page_and_its_notice():
    rows = [{"id": n, "name": f"item {n}"} for n in range(20)]
    pages = every_page({"total": 20, "rows": rows}, ["rows", "total"], 130)
    length = len(observe_pipeline({"total": 20, "rows": rows}, ["rows", "total"]))
    assert pages[0] == (
        "rows (20 records):\nid|name\n0|item 0\n1|item 1\n2|item 2\ntotal: 20\n"
        f"[Cut: 3 of 20 records, {length} chars in all. Next: page=2]"
    )
    assert pages[-1].endswith("Last page]")
    past = observe_pipeline(
        {"total": 20, "rows": rows}, ["rows", "total"], 130, page=len(pages) + 1
    )
    assert past == f"[No such page: the last is {len(pages)}]"


def test_a_text_that_just_fits_is_not_cut():
    raw = {"a": "word " * 30 + "end"}
    assert observe_pipeline(raw, ["a"], 156) == f"a: {raw['a']}"
    assert "[Cut" in observe_pipeline(raw, ["a"], 155)


def test_short_fields_survive_a_long_neighbour():
    log = "line of the log\n" * 3200
    first = observe_pipeline(
        {"log": log, "why": "word " * 150, "status": "ok"}, ["log", "why", "status"]
    )
    assert [line[:4] for line in first.split("\n")] == ["log:", "why:", "stat", "[Cut"]

    rows = [{"log": f"{n} {log}", "status": f"s{n}"} for n in range(5)]
    first = observe_pipeline({"jobs": rows}, ["jobs.log", "jobs.status"])
    assert all(f"<see #{n + 1} later>|s{n}\n" in first for n in range(5))
    assert '\njobs#1.log: "0 line of the log' in first


@pytest.mark.parametrize("entry", [1, {"size": 1}, [{"size": 1}, {"size": 2}]])
@pytest.mark.parametrize("fields", [["data.releases", "data.info.version"], ["data"], ["*"]])
def test_short_fields_do_not_wait_for_a_large_record(entry, fields):
    releases = {f"1.{n}": entry for n in range(3000)}
    raw = {"data": {"releases": releases, "info": {"version": "3.1"}}}
    first = observe_pipeline(raw, fields)
    assert "data.info.version: 3.1" in first
    assert list(dict.fromkeys(re.findall(r'"1\.(\d+)"', first)))[:12] == list(map(str, range(12)))


def test_long_text_follows_all_rows():
    raw = {"rows": [{"id": n} for n in range(900)], "note": "Some words. " * 29 + "End.", "n": 1}
    first, *_, last = every_page(raw, ["note", "rows", "n"], 1500)
    assert first.startswith("rows (900 records):\nid\n0\n1\n")
    assert "\nn: 1\n" in first
    assert raw["note"] in last


def test_record_of_nested_tables_starts_on_first_page_at_any_budget():
    inner = [{"id": n, "text": "word " * 15 + str(n)} for n in range(9)]
    raw = {"status": "ok", "groups": [inner, inner[1:]]}
    for max_chars in range(150, 400, 7):
        assert "[Cut: 0 of" not in observe_pipeline(raw, list(raw), max_chars)


def test_long_cells_follow_all_rows():
    rows = [{"id": n, "body": f"{n} " + "word " * 40 + "end"} for n in range(30)]
    first = observe_pipeline(rows, ["id", "body"])
    assert "\n29|<see #30 later>\n#1.body (id=0): 0 word" in first


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_larger_budget_never_shows_fewer_records(seed, is_nested):
    rng = random.Random(seed)

    def make_text():
        return " ".join(
            f"w{rng.randrange(99)}" for _ in range(rng.choice([1, 1, 2, 9, 24, 40, 150]))
        )

    def make_rows():
        keys = [f"column_{n}" for n in range(rng.choice([1, 2, 4, 20]))]
        return [
            {key: make_text() for key in rng.sample(keys, rng.randint(1, len(keys)))}
            for _ in range(rng.randint(2, 12))
        ]

    raw = {f"text{n}": make_text() for n in range(rng.randint(0, 3))}
    raw |= {f"rows{n}": make_rows() for n in range(rng.randint(1, 2))}
    raw = {"v": random_data(rng, make_text)} if is_nested else raw
    record_counts = []
    for max_chars in range(120, 1500, 23):
        if cut := re.search(r"\[Cut: (\d+) of", observe_pipeline(raw, list(raw), max_chars)):
            record_counts.append(int(cut[1]))
    assert record_counts == sorted(record_counts)


def test_a_table_too_wide_for_the_page_goes_record_by_record():
    rows = [{f"column_{k:02}": f"{n}.{k}" for k in range(40)} for n in (1, 2)]
    pages = every_page({"rows": rows}, ["rows"], 300)
    assert pages[0].startswith("rows#1:\n column_00: 1.0\n column_01: 1.1\n")
    read = [{}, {}]
    for page in pages:
        for number, lines in re.findall(r"^rows#(\d):\n((?: .*\n)+)", page, re.MULTILINE):
            read[int(number) - 1].update(re.findall(r" (\w+): (.*)", lines))
    assert read == rows


def test_a_long_nested_list_keeps_its_first_records_in_the_row():
    orders = [{"id": n, "lines": [{"n": k, "sku": f"a), {n}"} for k in range(99)]} for n in (1, 2)]
    first = observe_pipeline(orders, ["id", "lines"], 400)
    assert re.search(r'\n1\|\[\(0, "a\), 1"\), .*"\), <see #1 later>\n', first)


@pytest.mark.parametrize("line", ["x" * 3000, "7" * 3000, "很长的一行" * 600, "a\\b\n\x00" * 500])
def test_one_long_line_comes_back_whole(line):
    whole = observe_pipeline({"v": line}, ["v"], 10**6)
    pieces = [page.split("\n")[0] for page in every_page({"v": line}, ["v"], 200)]
    assert "".join(p.removeprefix("v (continued): ").removesuffix("…") for p in pieces) == whole


@pytest.mark.parametrize("glue", [" ", ";", "x", "元", "\n"])
@pytest.mark.parametrize("budget", [90, 131, 500])
def test_no_cut_falls_inside_a_number(glue, budget):
    rng = random.Random(budget)
    forms = ["{:,.2f}", "-{:.3f}", "{:.4e}", "{:.0f}"]
    numbers = [rng.choice(forms).format(rng.uniform(1, 1e7)) for _ in range(200)]
    pages = every_page({"v": glue.join(numbers)}, ["v"], budget)
    body = "\n".join(page.rpartition("\n")[0] for page in pages)
    assert re.findall(r"-?\d[\d,.e+]*", body) == numbers


def test_a_number_that_no_page_can_hold_is_refused():
    with pytest.raises(ValueError, match="whole number"):
        every_page({"v": [10**30] * 9}, ["v"], 70)
    with pytest.raises(ValueError, match="whole number"):
        every_page({"a": "word " * 20, "v": 10**19}, ["a", "v"], 62)


def test_a_long_cell_says_whose_it_is():
    rows = [{}, *({"id": f"a:{n}", "body": f"{n}" + " word" * 60} for n in (7, 8))]
    pages = every_page(rows, ["id", "body"], 500)
    assert '\n3|"a:8"|<see #3 later>\n' in pages[0]
    assert "#3.body (id=a:8): 8 word" in "".join(pages)


def test_table_precedes_several_long_fields():
    raw = dict.fromkeys("abc", "word " * 100) | {"rows": [{"id": n} for n in range(900)]}
    assert "rows (900 records):\nid\n0\n1\n" in observe_pipeline(raw, list(raw))


@pytest.mark.filterwarnings("ignore::observe_pipeline.UnmatchedFieldWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_pages_keep_the_budget_lose_nothing_and_leak_nothing(seed):
    rng = random.Random(seed)
    raw = random_data(rng, tokens(rng))
    paths = sorted({path[: rng.randint(1, len(path))] for path, _ in leaves(raw)} - {("",)})
    named = rng.sample(paths, min(len(paths), rng.randint(1, 6))) or [("a",)]
    fields, before = [".".join(path) for path in named], copy.deepcopy(raw)
    allowed = {v.split()[0] for path, v in leaves(raw) if any(path[: len(n)] == n for n in named)}

    whole = observe_pipeline(raw, fields, 10**7)
    found = set(re.findall(r"t\d+z", whole))
    assert found == allowed or (found < allowed and "nested" in whole)
    budget, lang = rng.choice([110, 150, 300, 700]), rng.choice(["en", "zh"])
    pages = every_page(raw, fields, budget, lang=lang)
    assert all(0 < len(page) <= budget for page in pages)
    joined = re.sub(r"…\n\[.*\n(.*:\n)?(…|.*?(\(continued\)|\(续\)): )", "", "\n".join(pages))
    assert set(re.findall(r"t\d+z", joined)) == found
    assert raw == before


@pytest.mark.parametrize("seed", SEEDS)
def test_no_value_or_key_poses_as_a_field_or_a_notice(seed):
    rng = random.Random(seed)
    raw = {"v": random_data(rng, lambda: rng.choice(NASTY), keys=KEYS + NASTY)}
    pages = every_page(raw, ["v"], rng.choice([120, 200, 10**6]))
    for page in pages:
        lines = page.splitlines()
        assert lines == page.split("\n")
        assert not [line for line in lines if line.lstrip().startswith(("price:", "价格：", ">"))]
        assert [line for line in lines if line.startswith("[Cut")] == lines[-1:] * (len(pages) > 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_reads_back_as_its_records(seed):
    rng = random.Random(seed)
    keys = rng.sample(KEYS, 4)
    options = {key: rng.sample(NASTY, rng.choice([1, 9])) for key in keys}
    rows = [
        {key: rng.choice(options[key]) for key in keys if key == keys[0] or rng.random() < 0.95}
        for _ in range(rng.randint(2, 60))
    ]
    pages = every_page({"v": rows}, ["v"], 600)
    if "#each" not in pages[0]:
        assert [row for page in pages for row in read_table(page)] == rows
    for page in pages[: len(pages) - 1]:
        shown = int(re.search(rf"\n\[Cut: (\d+) of {len(rows)} records", page)[1])
        assert shown == len(read_table(page.partition("\nv#each")[0]))


@pytest.mark.parametrize("seed", SEEDS)
def test_key_order_makes_no_difference(seed):
    rng = random.Random(seed)

    def shuffled(value):
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in rng.sample(list(value), len(value))}
        return list(map(shuffled, value)) if isinstance(value, list) else value

    raw = random_data(rng, tokens(rng))
    fields = rng.sample(list_fields(raw), 1) + list_fields(raw)[:2]
    assert observe_pipeline(raw, fields, 900) == observe_pipeline(shuffled(raw), fields, 900)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("reader", [read_document, read_output])
def test_a_text_source_comes_back_whole(reader, seed):
    rng = random.Random(seed)
    leaf, budget = tokens(rng), rng.choice([130, 300])
    lines = [rng.choice(["", "## "]) + leaf().strip() for _ in range(rng.randint(15, 40))]
    source = reader("\n".join(lines))
    pages = every_page(source, None, budget)
    assert all(len(page) <= budget for page in pages)
    assert all(NOTICE.fullmatch(page.split("\n")[-1]) for page in pages if len(pages) > 1)
    ordered = pages[::-1] if reader is read_output else pages
    body = "\n".join(line for page in ordered for line in page.split("\n") if line[0] == ">")
    assert body.replace("…\n> …", "") == observe_pipeline(source, None, 10**6)
