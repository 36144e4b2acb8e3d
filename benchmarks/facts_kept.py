"""Measure how many of a reply's wanted facts reach page 1, beside select + JSON and select + TOON.

Run `python benchmarks/facts_kept.py FOLDER` with the project and `toon-format` installed. The
folder holds JSON replies, and a tasks.json such as [{"file": "a.json", "fields": ["items.id"]}].
With `transformers` installed, the lengths are also given in the tokens of model_trial.py's model.

A fact is one distinct value under a wanted field. It is kept if it stands whole in the text. The
score cannot tell whether the value is still tied to its field and record.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from typing import Any

from model_trial import MODEL

from observe_pipeline import observe_pipeline

BUDGETS = (500, 1000, 1500)
UNCUT = 10**9
Method = Callable[[Any, list[str], int], str]  # takes a reply, its fields and a budget


def select(value: Any, fields: list[str]) -> Any:
    """The peers' whitelist. It is also the answer key, so it shares no code with the pipeline."""
    if "" in fields:
        return value
    if isinstance(value, list):
        return [select(item, fields) for item in value]
    inside: dict[str, list[str]] = {}
    for key, _, rest in (field.partition(".") for field in fields):
        inside.setdefault(key, []).append(rest)
    if isinstance(value, dict):
        return {key: select(value[key], rest) for key, rest in inside.items() if key in value}
    return None


def peer(encode: Callable[[Any], str]) -> Method:
    return lambda reply, fields, budget: encode(select(reply, fields))[:budget]


def facts_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from facts_in(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from facts_in(item, path)
    elif value not in (None, ""):
        yield path, value if isinstance(value, str) else json.dumps(value)


def normalized(text: str) -> str:
    """Remove what differs between the formats: escapes, quotes, spacing and letter case."""
    return " ".join(re.sub(r'\\[nrt]?|"', " ", text).lower().split())


def share_kept(text: str, reply: Any, fields: list[str]) -> float:
    def is_whole(value: str) -> bool:  # 12 is not in 123 or in 12.5, but it is in 12.0
        pattern = re.escape(normalized(value).removesuffix(".0"))
        return bool(re.search(rf"(?<![\w.]){pattern}(\.0)?(?!\w|\.\d)", shown))

    shown = normalized(text)
    return mean(is_whole(value) for _, value in set(facts_in(select(reply, fields))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tasks = [
        (json.loads((folder / task["file"]).read_bytes()), task["fields"])
        for task in json.loads((folder / "tasks.json").read_bytes())
    ]
    compact = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    methods: dict[str, Method] = {
        "pipeline": observe_pipeline,
        "select + JSON": peer(compact),
        "select + TOON": peer(import_module("toon_format").encode),
    }
    units: dict[str, Callable[[str], Any]] = {"characters": str}
    if find_spec("transformers"):
        units["tokens"] = (
            import_module("transformers").AutoTokenizer.from_pretrained(MODEL).tokenize
        )
    for name, method in methods.items():
        shares = [
            mean(share_kept(method(*task, budget), *task) for budget in BUDGETS) for task in tasks
        ]
        lengths = (
            f"{sum(len(split(method(*task, UNCUT))) for task in tasks):,} {unit}"
            for unit, split in units.items()
        )
        print(f"{name}: {mean(shares):.1%} kept; uncut, {' and '.join(lengths)}")
        print("  each reply:", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main()
