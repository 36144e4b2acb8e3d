"""What every record has. A record is a plain dict that holds exactly what its JSON file holds.

docs/run-folders.md has the units and file formats. Each lesson's record types are in its package.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from lab10 import __version__
from lab10.i18n import tr

FORMAT_VERSION = 1
IMPLEMENTATION = f"lab10 {__version__}"

Place = tuple[str | int, ...]  # the keys that lead to an entry of a record


class Identity(TypedDict, total=False):
    lab: str
    kind: str
    implementation: str  # the lab's version
    # Added when the record is saved:
    run_id: str
    generated_at_utc: str
    lang: str
    source_digest: str  # a checksum of the package that saved the record
    # In the door's records:
    truth_selected_by_experimenter: str
    intervention: str
    baseline_episode: str
    goal: str
    assumptions: list[str]
    shared_history: list[str]
    prior: dict[str, float]
    action_costs: dict[str, float]
    trained_parameters: int


class Call(TypedDict):
    """The function that made a record. With the record's `settings`, this can make it again."""

    function: str
    arguments: dict[str, Any]  # those that `settings` does not cover


class Record(TypedDict):
    format_version: int
    identity: Identity
    call: Call


class Comparison(Record):
    differences: dict[str, list[Any]]  # by setting, its two values
    notes: list[str]
    runs: list[Record]


class Answer(TypedDict):
    """An answer to one exercise. `results` is what it returned, and is all that is judged."""

    source: str
    results: Any  # None if there is no answer, or if it raised an error
    right: bool
    feedback: str


class HandIn(Record):
    student: str
    exercises: dict[str, Answer]
    runs: list[Record]
    own_door: int | None  # index of the most informative (then cheapest) run at the student's door
    differences: dict[str, list[Any]] | None  # between the last two runs, if they are of one kind
    notes: list[str]


class Estimate(TypedDict):
    """A mean with its 95% interval. A single value gives no interval."""

    mean: float
    low: float | None
    high: float | None
    per_seed: NotRequired[list[float]]
    percentiles: NotRequired[list[float]]  # the 10th and the 90th, over the seeds


class SavedRun(TypedDict):
    run_id: str
    directory: Path
    paths: dict[str, Path]  # by file name
    record: Record


class HandedIn(TypedDict):
    path: Path
    missing: list[str]
    record: HandIn


Run = str | Path | Record | SavedRun  # a run folder, or its record


def new_record(kind: str, function: str, /, **arguments: object) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        "identity": {"lab": "LAB10", "kind": kind, "implementation": IMPLEMENTATION},
        "call": {"function": function, "arguments": arguments},
    }


def differences(a: Any, b: Any, path: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    """Yield each entry that differs by more than rounding. `...` stands for a missing entry.

    >>> list(differences({"x": [1.0, 2.0], "y": 3}, {"x": [1.0000001, 5.0]}))
    [(('x', 1), 2.0, 5.0), (('y',), 3, Ellipsis)]
    """
    if a == b:
        return
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from differences(a.get(key, ...), b.get(key, ...), (*path, key))
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for index, pair in enumerate(zip(a, b, strict=True)):
            yield from differences(pair[0], pair[1], (*path, index))
    elif not (type(a) is type(b) is float and math.isclose(a, b, abs_tol=1.5e-6)):
        yield path, a, b


@contextmanager
def damage_reported() -> Iterator[None]:
    """Turn an error into one clear message. These records come from files that anyone can edit."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
        StopIteration,
    ) as error:
        raise ValueError(
            tr("One of the two records is damaged ({error!r})", error=error)
        ) from error
