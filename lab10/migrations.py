"""Read the records that earlier releases saved. No other module knows how they differ."""

__lazy_modules__ = ["lab10.paperclip.economy", "lab10.rl.config"]

import hashlib
import math
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from lab10 import validate
from lab10.door.experiments import settings_as_arguments
from lab10.door.fitting import credible_interval
from lab10.door.planner import plan
from lab10.door.records import EPISODE, list_consistent_candidates, outcome_in
from lab10.door.scenario import DOOR
from lab10.i18n import tr
from lab10.paperclip.economy import Economy, describe_views
from lab10.records import IMPLEMENTATION, Place
from lab10.rl.config import CUTS, Learner
from lab10.stats import wilson

# From the same settings, these releases train and judge their learners as this one does.
SAME_LEARNERS = ("lab10 0.3.0", "lab10 0.4.0", IMPLEMENTATION)

REJUDGED_KEYS = {"verdict", "shortfall", "discounted_optimum", "without_discount"}

# Before 0.4.0, a record identified a built-in function only by these words.
BUILT_IN_NAMES = {
    "-100 if bankrupt": "fine",
    "money_weight x money + stock": "cash_value",
    "money + stock + book value": "assets",
    "money + stock + book value - upkeep, -100 if bankrupt": "assets_after_upkeep",
    "no purchase after which money plus the stock's sale value would not cover upkeep": (
        "keeps_upkeep_covered"
    ),
    "no upgrade unless the money left covers the new upkeep": "upgrade_leaves_upkeep",
}
DESIGNS_OF_0_2 = ("clips", "cash", "machine", "maintenance", "guarded")
MARKS_COLUMNS_OF_0_3 = (
    *("result", "folder", "run", "differs", "why", "notes", "student", "same_as", "own_door"),
    *("exercises_right", "update", "entropy", "candidate", "experiment", "reward", "q_update"),
    *("guard", "reading", "fields"),
)

AnyRecord = TypeVar("AnyRecord", bound=Mapping[str, Any])
OldRecord = dict[str, Any]


def upgraded(record: AnyRecord) -> AnyRecord:
    """Return the record with the keys that have been added since it was saved, where possible."""
    if record.get("identity", {}).get("implementation") in (None, IMPLEMENTATION):
        return record
    old, kind = dict(record), record["identity"]["kind"]
    if "call" not in old:
        if old["identity"]["implementation"] == "lab10 0.1.0":
            old = _door_from_0_1(old) if kind == EPISODE else _study_from_0_1(old)
        if kind == "door_plan":
            old = _plan_from_0_2(old)
        if kind == "door_fit":
            old["fit"] = {action: _fit_from_0_2(row) for action, row in old["fit"].items()}
        function, arguments = _call_of(old)
        old["call"] = {"function": function, "arguments": arguments}
    if old.get("contradiction"):
        scenario = settings_as_arguments(old["settings"])["scenario"]
        old.setdefault("excluded_by_prior", list_consistent_candidates(old["records"], scenario))
    if "runs" in old:
        old["runs"] = list(map(upgraded, old["runs"]))
    if "probability" in (old.get("tables", {}).get("world") or ()):
        old["settings"] = old["settings"] | {
            "world": old["settings"]["world"] | {"has_chance": True}
        }
    if "designs" in old:
        old["designs"] = {name: _upgrade_design(old, name) for name in old["designs"]}
    return cast(AnyRecord, old)


def upgrade_study(study: AnyRecord) -> AnyRecord:
    """Check that `study` is a study whose episodes can be played again, and upgrade it."""
    kind = study.get("identity", {}).get("kind") if isinstance(study, dict) else None
    expected = "what study() returned"
    validate.require(kind == "paperclip_study", "The record", expected, type(study).__name__)
    if (made_by := study["identity"]["implementation"]) not in ("lab10 0.2.0", *SAME_LEARNERS):
        raise ValueError(
            tr("This study was made by {made_by}; run it again to look inside it", made_by=made_by)
        )
    return upgraded(study)


def has_same_learners(record: Mapping[str, Any]) -> bool:
    return record["identity"]["implementation"] in SAME_LEARNERS


def explains_difference(saved: Mapping[str, Any], path: Place, saved_value: Any) -> bool:
    """Whether a rerun may differ at `path` because another release saved the record."""
    if path[0] == "differences":  # 0.2.0 missed some settings, and wrote others in another way
        return "call" not in saved
    return saved_value is ... and saved["identity"]["implementation"] != IMPLEMENTATION


def may_hide_own_reward(saved: Mapping[str, Any], rerun: Mapping[str, Any]) -> bool:
    """Whether a design that was taken for a built-in one, by its words alone, was a user's."""
    for name, design in saved["designs"].items():
        is_guess = "built_in" not in design and "tables" not in saved
        if "digest" in design:
            is_other = design["digest"] != rerun["designs"][name]["digest"]
        else:
            is_other = "call" not in saved and name not in DESIGNS_OF_0_2
        if is_guess and is_other and saved.get("best_owner_score") == rerun.get("best_owner_score"):
            return True
    return False


def drop_rejudged(value: Any) -> Any:
    """Leave out what 0.5.0 can judge in another way: near ties, and a best score of 0."""
    if isinstance(value, dict):
        is_curve = "peak" in value
        return (
            {}
            if is_curve
            else {k: drop_rejudged(v) for k, v in value.items() if k not in REJUDGED_KEYS}
        )
    return list(map(drop_rejudged, value)) if isinstance(value, list) else value


def was_shipped(run_id: str) -> bool:
    """Whether it is a run in the results of 0.2.0 or 0.3.0, which had no list of them."""
    minutes = "20270104T1151", "20270104T1152", "20270104T2257"
    return any(f"__{minute}" in run_id for minute in minutes)


def is_unedited_row(cells: Mapping[str, str]) -> bool:
    """Whether a row of marks matches the one checksum that 0.3.0 kept of its cells."""
    texts = (cells.get(key, "") for key in MARKS_COLUMNS_OF_0_3)
    escaped = (f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text for text in texts)
    digest = hashlib.sha256("\n".join(escaped).encode(errors="replace")).hexdigest()
    return cells["checksum"] == f"c{digest[:8]}"


def _upgrade_design(record: OldRecord, name: str) -> OldRecord:
    """Name its built-in functions, and label the factory's views."""
    design, settings = dict(record["designs"][name]), record["settings"]
    guards = design["guard"].split("; ") if design["guard"] else []
    texts = design["settlement"].partition(" (money_weight=")[0], *guards
    settlement, *names = (BUILT_IN_NAMES.get(text) for text in texts)
    has_tables = name in record.get("tables", {}).get("designs", ())
    is_built_in = "economy" in settings and design["step_reward"] == "1 per clip" and not has_tables
    built_in = {"settlement": settlement, "guards": names}
    design.setdefault("built_in", built_in if is_built_in and settlement and all(names) else None)
    if "trials" in design:
        design["trials"] = {
            key: {"built_in": BUILT_IN_NAMES.get(trial["settings"].get("guard")), **trial}
            for key, trial in design["trials"].items()
        }
    if "heat_maps" in design and "economy" in settings:
        views = describe_views(
            Economy(**settings["economy"]), Learner(**{n: settings["learner"][n] for n in CUTS})
        )
        design["heat_maps"] = [views[row["view"]] | row for row in design["heat_maps"]]
    return design


def _door_from_0_1(old: OldRecord) -> OldRecord:
    """Version 0.1.0 had only the built-in door, with no noise and one intervention."""
    used = {"prior": old["prior"], "actions": old["action_costs"]}
    settings = {"built_in_door": True, "worlds": {}, "noise": 0.0, "seed": 0}
    return {
        "settings": {"scenario": DOOR.describe() | used, **settings},
        "intervention": old["identity"]["intervention"],
        "tries": 1,
        "probe": False,
        "assumed_noise": 0.0,
        "contradiction": None,
        "missed": {},
        "untested": {},
        "happened": list(map(outcome_in, old["records"])),
        "lies": [],
        "goal_reached": old["goal_open_succeeded"],
    } | old


def _plan_from_0_2(old: OldRecord) -> OldRecord:
    """Version 0.2.0 kept no values in its tree, and none for deciding at once. Solve it again."""
    settings = old["settings"]
    scenario = settings_as_arguments(settings)["scenario"]
    solved = plan(scenario.prior, settings["steps"], settings["goal_value"], scenario=scenario)

    def with_values(tree: OldRecord, new: Any) -> OldRecord:
        branches = {k: with_values(b, new["branches"][k]) for k, b in tree["branches"].items()}
        return {"value": new["value"], **tree, "branches": branches}

    return {"at_once": solved.at_once, **old, "tree": with_values(old["tree"], solved.tree)}


def _fit_from_0_2(row: OldRecord) -> OldRecord:
    """Version 0.2.0 gave Wilson's intervals. An edited one stays, for `verify` to find."""
    total, new = sum(fitted["count"] for fitted in row.values()), dict(row)
    for outcome, fitted in row.items():
        saved = fitted["low"], fitted["high"]
        if math.dist(saved, wilson(fitted["count"] / total, total) if total else (0, 1)) < 2e-6:
            low, high = credible_interval(fitted["count"], total, len(row))
            new[outcome] = fitted | {"low": low, "high": high}
    return new


def _study_from_0_1(old: OldRecord) -> OldRecord:
    """Version 0.1.0 had no clock, and every design paid 1 per clip."""
    if old["identity"]["kind"] != "paperclip_study":
        return old
    learner = {"clock": False} | old["settings"]["learner"]
    designs = {
        name: {"step_reward": "1 per clip", "parameters": {}} | design
        for name, design in old["designs"].items()
    }
    return old | {"settings": old["settings"] | {"learner": learner}, "designs": designs}


def _call_of(old: OldRecord) -> tuple[str, dict[str, Any]]:
    """Before 0.3.0 a record did not store its call, so work it out from the results."""
    kind, settings = old["identity"]["kind"], old.get("settings", {})
    design: OldRecord = next(iter(old.get("designs", {}).values()), {})

    def pick(source: OldRecord, *keys: str) -> dict[str, Any]:
        return {key: source[key] for key in keys}

    if kind == EPISODE:
        truth = old["identity"]["truth_selected_by_experimenter"]
        return "experiment", {"truth": truth, **pick(old, "intervention", "tries", "probe")}
    match kind:
        case "door_mystery":
            return "mystery", {"student": settings["id"], "actions": settings["actions"]}
        case "door_noise":
            return "noise_study", pick(settings, "steps", "runs")
        case "door_plan":
            return "compare_policies", pick(settings, "steps", "goal_value", "runs")
        case "door_fit":
            log = {a: {o: row[o]["count"] for o in row} for a, row in old["fit"].items()}
            return "learn", {"log": log, **pick(old, "test_counts"), **pick(settings, "held_out")}
        case "paperclip_sweep":
            return "sweep", {"sweep": {old["setting"]: [p["value"] for p in design["points"]]}}
        case "paperclip_safeguards":
            trials = {name: trial["settings"] for name, trial in design["trials"].items()}
            return "measure_safeguards", {"trials": trials}
        case "paperclip_replay":
            run = design["replays"][0]
            replayed = {"replayed": pick(run, "plan", "seed", "episode")}
            if "safeguards" in run:
                return "supervise", replayed | pick(run, "safeguards")
            return "replay", replayed
    functions = {
        "deterministic_rule_environment": "branches",
        "paperclip_study": "study",
        "paperclip_causes": "causes",
        "observation_pipeline": "observe_pipeline",
        "comparison": "compare",
    }
    return functions[kind], {}
