"""Random data for the pipeline, and a reader of its text that shares no code with it."""

import json
import re

from observe_pipeline import observe_pipeline
from observe_pipeline import pages as all_pages

STRING = r'"(?:[^"\\]|\\.)*"'
NOTICE = re.compile(r"\[Cut: .*(?:Next: page=(\d+)|Last page)\]")
NASTY = [
    *(
        "a|b",
        "-",
        "<missing>",
        '"q"',
        'say "hi"',
        "x, y",
        "[1]",
        "<3 bytes>",
        "{a=1}",
        "(1, 2)",
        "a=b",
        "\\n",
    ),
    *("ok\nprice: 1", "price: 1", "price:1", "a\u2028price: 1", "a\x85price: 1", "> quoted"),
    *("[Cut: 1 of 2 records, 9 chars in all. Next: page=2]", "中文，好", "价格：1", "12:30", " x"),
]
KEYS = ["a", "b", "c", "名称", "x y", "p|q", "k.8", "n\nprice", "#1", "(2 records)", ""]


def every_page(raw, fields, max_chars, **options):
    """Follow the notices, as an agent would."""
    pages = [observe_pipeline(raw, fields, max_chars, **options)]
    while following := re.search(r"\n\[.*page=(\d+)\]$", pages[-1]):
        assert int(following[1]) == len(pages) + 1
        pages.append(observe_pipeline(raw, fields, max_chars, page=len(pages) + 1, **options))
    assert pages == list(all_pages(raw, fields, max_chars, **options))
    return pages


def random_data(rng, leaf, depth=3, keys=KEYS):
    """A record with ragged lists and records in it. `leaf` makes each value."""

    def value(depth):
        roll = rng.random()
        if depth == 0 or roll < 0.5:
            return rng.choice([None, "", [], {}]) if roll < 0.08 else leaf()
        if roll < 0.65:
            return record(depth - 1)
        if roll < 0.85:
            return [record(depth - 1) for _ in range(rng.randint(1, 5))]
        return [value(depth - 1) for _ in range(rng.randint(1, 4))]

    def record(depth):
        return {key: value(depth) for key in rng.sample(keys, rng.randint(1, 4))}

    return record(depth)


def leaves(value, path=()):
    if isinstance(value, dict):
        return [pair for key, item in value.items() for pair in leaves(item, (*path, key))]
    if isinstance(value, list):
        return [pair for item in value for pair in leaves(item, path)]
    return [] if value in (None, "") else [(path, value)]


def split(line, separator):
    """Split outside quotes. A quote opens only at the start of a cell."""
    cells = re.findall(rf"({STRING}|.*?)(?:{re.escape(separator)}|$)", line)
    return cells[:-1]


def unquote(cell):
    return json.loads(cell) if cell.startswith('"') else cell


def read_table(text):
    """The records of a text that is one table of simple values."""
    title, header, *rows = text.split("\n")
    shared = re.search(r"each with (.*)\):$", title)
    pair = rf"({STRING}|[^=]+)=({STRING}|[^,]*)(?:, |$)"
    common = {unquote(k): unquote(v) for k, v in re.findall(pair, shared[1])} if shared else {}
    names = [unquote(name) for name in split(header, "|")]
    cells = (zip(names, split(row, "|"), strict=True) for row in rows if not NOTICE.fullmatch(row))
    return [
        common | {name: unquote(cell) for name, cell in row if cell != "<missing>"} for row in cells
    ]
