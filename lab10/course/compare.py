"""Put two runs in one record, with the settings in which they differ."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, cast

from lab10 import validate
from lab10.course.rerun import list_rule_results
from lab10.course.submissions import RECORD, read_records
from lab10.files import path_of
from lab10.i18n import msgid, tr
from lab10.limits import MAX_TYPED_BYTES
from lab10.migrations import upgraded
from lab10.records import (
    FORMAT_VERSION,
    Comparison,
    Record,
    Run,
    damage_reported,
    differences,
    new_record,
)

# Each entry of these groups counts as a setting of its own, with this prefix to its name.
GROUPS = {
    "economy": "",
    "learner": "",
    "safeguards": "",
    "replayed": "replayed ",
    "costs": "cost of ",
}
# These only repeat other settings.
NOT_SETTINGS = ("built_in_door", "student", "columns")
DESIGN_KEYS: Any = "comparison_count", "round_count", "label_noise", "seed"  # of a learned reward
DESIGN_KEYS += "step_reward", "settlement", "timing", "guard"
UNRECORDED = "unrecorded input"
CALLS_SHOWN = 3  # of a function that was edited


def compare_runs(first: Run, second: Run, notes: str | Iterable[str] = ()) -> Comparison:
    lines = [line for note in read_notes(notes) for line in note.splitlines() if line.strip()]
    with damage_reported():
        runs = [record_of(first), record_of(second)]
        kinds = [run["identity"]["kind"] for run in runs]
        if kinds[0] != kinds[1] or "runs" in runs[0]:
            message = msgid("Compare two runs of one kind, not {first} and {second}")
            raise ValueError(tr(message, first=kinds[0], second=kinds[1]))
        a, b = map(_settings_of, runs)
        _drop_what_follows(a, b)
        if "designs" in a:
            _add_edited_functions(runs, a, b)
        if all(a.get(name) == b.get(name) for name in a | b):
            _add_unrecorded(runs, a, b)
    names = [name for name in a | b if a.get(name) != b.get(name)]
    return {
        **new_record("comparison", "compare"),
        "differences": {name: [a.get(name), b.get(name)] for name in names},
        "notes": list(map(str.strip, lines)),
        "runs": runs,
    }


def read_notes(notes: str | Iterable[str]) -> list[str]:
    """Return a list of notes. In one text, each line that is not empty is a note."""
    lines = filter(str.strip, notes.splitlines()) if isinstance(notes, str) else notes
    notes = [str(line).strip() for line in lines]
    validate.at_most("The length of the notes", sum(map(len, notes)), MAX_TYPED_BYTES)
    return notes


def record_of(run: Run) -> Record:
    """Return a run's record in today's form, without its Q-tables. A folder must be unedited."""
    record: Any
    if isinstance(run, dict):
        record = run.get("record", run)
    else:
        validate.require(isinstance(run, str | Path), "A run", "a record or a run folder", run)
        path = path_of(run)
        try:
            record = json.loads(read_records(path.parent if path.is_file() else path)[RECORD])
        except (ValueError, KeyError, FileNotFoundError, RecursionError) as error:
            raise ValueError(
                tr("{run} is not one run's folder, as it was saved: {error}", run=run, error=error)
            ) from None
    identity = record.get("identity") if isinstance(record, dict) else None
    if not isinstance(identity, dict) or "kind" not in identity:
        raise ValueError(tr("{run} does not hold the record of a run", run=str(run)[:200]))
    validate.whole("format_version", record.get("format_version"), 1, FORMAT_VERSION)
    return cast(Record, {key: v for key, v in upgraded(record).items() if key != "q_tables"})


def _settings_of(run: Mapping[str, Any]) -> dict[str, Any]:
    """List what the experimenter chose: the call's arguments, and the run's settings."""
    chosen, settings = dict(run["call"]["arguments"]), dict(run["settings"])
    if scenario := dict(settings.pop("scenario", {})):
        prior, costs, assumed = (scenario.pop(key) for key in ("prior", "actions", "noise"))
        del scenario["name"]
        chosen["scenario"] = scenario | {"worlds": settings.pop("worlds", {})}
        chosen |= {"prior": prior, "costs": costs}
        # The assumed noise follows the real noise, unless it was set.
        chosen["assumed_noise"] = None if assumed == settings["noise"] else assumed
    if world := dict(settings.pop("world", {})):
        chosen |= {"steps": world.pop("steps"), "world": world}
    chosen |= settings
    if "test_counts" in chosen:  # rows that were held out follow from the log and the seed
        counts = dict(zip(chosen["log"], chosen.pop("test_counts"), strict=True))
        named = {a: dict(zip(row, counts[a], strict=True)) for a, row in chosen["log"].items()}
        chosen["test"] = None if chosen.pop("held_out") else named
    if "test" in run:
        chosen["test_world"] = dict(run["test"]["world"])
    if "designs" in run:
        designs = {n: d.get("reward_model", {}) | d for n, d in run["designs"].items()}
        chosen["designs"] = {
            n: {k: d[k] for k in DESIGN_KEYS if k in d} for n, d in designs.items()
        }

    flat: dict[str, object] = {}
    for name, value in chosen.items():
        if name in GROUPS:
            flat |= {GROUPS[name] + key: item for key, item in value.items()}
        elif name not in NOT_SETTINGS:
            flat[name] = value
    return flat


def _drop_what_follows(a: dict[str, Any], b: dict[str, Any]) -> None:
    """Do not count a cost or a prior that differs only because the scenario does."""
    if a.get("scenario") != b.get("scenario"):  # what only one of them has is part of it
        for name in a.keys() ^ b.keys():
            if name.startswith(GROUPS["costs"]):
                a[name] = b[name] = None
        shared = [name for name in a["prior"] if name in b["prior"]]
        odds = ([side["prior"][name] for name in shared] for side in (a, b))
        first, second = ([round(w / (sum(weights) or 1), 9) for w in weights] for weights in odds)
        if first == second:
            a["prior"] = b["prior"] = None


def _add_edited_functions(runs: Sequence[Any], a: dict[str, Any], b: dict[str, Any]) -> None:
    """A function can be edited while its description stays. Look at what it returns."""
    settings = ({k: run["settings"].get(k) for k in ("economy", "world")} for run in runs)
    is_same_world = next(settings) == next(settings)  # if not, a guard may rightly answer otherwise
    if any("tables" in run for run in runs):
        first, second = (list_rule_results(run, with_guards=is_same_world) for run in runs)
        for setting in first.keys() & second.keys():
            changed = differences(first[setting], second[setting])
            shared = (entry for entry in changed if ... not in entry)
            for (call,), old, new in islice(shared, CALLS_SHOWN):
                a[setting][call], b[setting][call] = old, new
    if is_same_world and all(a.get(name) == b.get(name) for name in ("designs", "world")):
        for name in a["designs"]:  # a study has a digest, even if it has no tables
            if all(digests := [run["designs"][name].get("digest") for run in runs]):
                a["designs"][name]["digest"], b["designs"][name]["digest"] = digests


def _add_unrecorded(runs: Sequence[Any], a: dict[str, Any], b: dict[str, Any]) -> None:
    """Equal settings give equal results, unless an input that no record holds has changed."""
    if runs[0]["identity"]["implementation"] == runs[1]["identity"]["implementation"]:
        results = (run | {"identity": None, "settings": None} for run in runs)
        for place, old, new in islice(differences(next(results), next(results)), 1):
            where = ".".join(map(str, place))
            a[UNRECORDED], b[UNRECORDED] = ({where: None if v is ... else v} for v in (old, new))
