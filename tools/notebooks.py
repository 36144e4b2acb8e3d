"""Bring the Chinese notebook into line with the English one, then run and save both.

Edit code only in lab10.ipynb; lab10.zh.ipynb gets a copy. Its text cells translate the English
ones, in order. Each notes the digests of the two texts, so that a change to the English alone is
noticed. If the translation of a changed cell still fits, give that cell's number as an argument.
It ends by printing the size and time of the core and each chapter; see docs/teaching.md.
"""

import argparse
import hashlib
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Container, Iterable
from copy import deepcopy
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

nbformat = import_module("nbformat")  # its functions have no type annotations
Notebook = Any

ROOT = Path(__file__).resolve().parent.parent
ENGLISH, CHINESE = ROOT / "lab10.ipynb", ROOT / "lab10.zh.ipynb"
MINUTES_PER_ITEM = {
    "prose words": 1 / 150,
    "output words": 1 / 100,
    "code lines": 1 / 6,
    "figures": 1,
    "predictions": 1,
    "exercises": 5,
    "homework": 15,
}


def read(path: Path) -> Notebook:
    return nbformat.read(path, as_version=4)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def translated(english: Notebook, chinese: Notebook, still_fit: Container[int] = ()) -> Notebook:
    """Make a notebook with the code of the first and the text of the second."""
    result = deepcopy(english)
    cells = {n: cell for n, cell in enumerate(result.cells) if cell.cell_type == "markdown"}
    translations = [cell for cell in chinese.cells if cell.cell_type == "markdown"]
    if len(cells) != len(translations):
        raise ValueError(f"{len(cells)} text cells have {len(translations)} translations")

    stale = []
    for (number, cell), translation in zip(cells.items(), translations, strict=True):
        now = {"en": digest(cell.source), "zh": digest(translation.source)}
        before = translation.metadata.get("digests", now)
        if before["en"] != now["en"] and before["zh"] == now["zh"] and number not in still_fit:
            stale.append(f"cell {number} ({cell.source[:30]!r})")
        cell.source, cell.metadata["digests"] = translation.source, now
    if stale:
        raise ValueError(f"The English has changed, but not its translation: {', '.join(stale)}")

    set_up = next(cell for cell in result.cells if cell.cell_type == "code")
    set_up.source = set_up.source.replace('LANG = "en"', 'LANG = "zh"')
    return result


def executed(notebook: Notebook, folder: str | Path) -> Notebook:
    """Run a copy in a fresh kernel, with `folder` as its working folder."""
    from nbclient import NotebookClient

    resources = {"metadata": {"path": folder}}
    client = NotebookClient(deepcopy(notebook), resources=resources, record_timing=False)
    result = client.execute(env=os.environ | {"PYTHONPATH": str(ROOT)})
    for cell in result.cells:
        if cell.cell_type == "code":  # a progress line ends as an output with no data
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    return result


def split_course(notebook: Notebook) -> tuple[list[Any], list[list[Any]]]:
    """Return the cells of the core, which ends at the hand-in, and those of each chapter."""
    cells = notebook.cells
    end = 1 + next(n for n, cell in enumerate(cells) if "hand-in" in cell.metadata.get("tags", ()))
    starts = [n for n in range(end, len(cells)) if cells[n].source.startswith("## ")]
    return cells[:end], [cells[a:b] for a, b in pairwise([*starts, len(cells)])]


def count_words(text: str) -> int:
    """Count the whitespace-separated tokens that have a letter or a digit, outside HTML tags."""
    tokens = re.sub(r"</?(details|summary)>", " ", text).split()
    return sum(any(map(str.isalnum, token)) for token in tokens)


def count_contents(cells: Iterable[Any]) -> Counter[str]:
    """Count each item of MINUTES_PER_ITEM in executed English cells."""
    counts = Counter[str]()
    for cell in cells:
        if cell.cell_type == "markdown":
            counts["prose words"] += count_words(cell.source)
            counts["predictions"] += cell.source.count("**Predict:**")
            continue
        tags = cell.metadata.get("tags", ())
        counts["exercises"] += "exercise" in tags
        counts["homework"] += "hand-in" in tags
        if "set-up" not in tags:  # students run it without reading it
            counts["code lines"] += sum(bool(line.strip()) for line in cell.source.splitlines())
        for output in cell.outputs:
            data = output.get("data", {"text/plain": output.get("text", "")})
            if "image/png" in data:
                counts["figures"] += 1
            else:
                counts["output words"] += count_words(data.get("text/markdown", data["text/plain"]))
    return counts


def estimate_minutes(counts: Counter[str]) -> float:
    return sum(count * MINUTES_PER_ITEM[item] for item, count in counts.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("still_fit", nargs="*", type=int, metavar="CELL")
    english, still_fit = read(ENGLISH), parser.parse_args().still_fit
    try:
        chinese = translated(english, read(CHINESE), still_fit)
    except ValueError as error:
        sys.exit(str(error))
    results = {}
    for path, notebook in ((ENGLISH, english), (CHINESE, chinese)):
        with tempfile.TemporaryDirectory() as folder:
            results[path] = executed(notebook, folder)
    for path, notebook in results.items():  # neither is saved unless both have run
        nbformat.write(notebook, path)
    core, chapters = split_course(results[ENGLISH])
    for cells in (core, *chapters):
        counts, title = count_contents(cells), cells[0].source.splitlines()[0]
        print(f"{title}: {estimate_minutes(counts):.0f} minutes, {dict(+counts)}")


if __name__ == "__main__":
    main()
