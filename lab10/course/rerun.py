"""Run an experiment again from its record. No user's code is run."""

from __future__ import annotations

# Checking a door run loads nothing of the factory.
__lazy_modules__ = [
    "lab10.paperclip",
    "lab10.rl",
    "lab10.rl.config",
    "lab10.rl.mdp",
    "paperclip_qlearning",
]

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import lab10_action_feedback as door
import paperclip_qlearning as factory
from lab10.door.experiments import settings_as_arguments
from lab10.door.fitting import fit_counts
from lab10.i18n import msgid, tr
from lab10.limits import MAX_COMPILED_STEPS
from lab10.migrations import has_same_learners
from lab10.paperclip import supervision
from lab10.rl import experiments, saved_tables, sweeps
from lab10.rl.config import StudyConfig
from lab10.rl.mdp import TabularMDP

SavedRecord = Mapping[str, Any]
MAX_RERUN_STEPS = MAX_COMPILED_STEPS // 2
EXACT_KEYS = ("best_owner_score", "states", "digest", "temperature", "total_reward", "owner_score")


class DigestOnly(Exception):
    """The submission is whole, but some of its results cannot be computed again."""


def rerun_door(record: SavedRecord) -> Any:
    function, arguments = record["call"]["function"], record["call"]["arguments"]
    if function == "mystery":
        return door.run_mystery(**arguments)
    if function == "branches":
        return door.branches()
    settings = settings_as_arguments(record["settings"])
    if function == "learn":  # a record keeps the counts, but not the log
        return fit_counts(door.setup_of(**settings), **arguments)
    functions: dict[str, Callable[..., Any]] = {
        "experiment": door.experiment,
        "noise_study": door.noise_study,
        "compare_policies": door.compare_policies,
    }
    return functions[function](**arguments, **settings)


@cache
def rerun_default_study() -> Any:
    return factory.study()


def rerun_study(record: SavedRecord) -> tuple[Any, DigestOnly | None]:
    """Repeat a study or another of its experiments. A user's world or reward comes from `tables`.

    If its learners cannot be rerun, also return the reason. Then only the exact results count.
    """
    config = _load_config(record)
    if not config or len(config.designs) < len(record["designs"]):
        raise build_user_code_caveat()
    if not (reason := _explain_skipped_learners(record, config)):
        return _repeat_call(config, record), None
    config = replace(config, runs=replace(config.runs, seeds=1, episodes=1))
    has_optima = record["call"]["function"] in ("study", "sweep", "causes", "goodhart_curve")
    if has_optima and _count_steps(record, config) <= MAX_RERUN_STEPS:
        return _repeat_call(config, record), DigestOnly(reason)
    raise DigestOnly(reason)


def select_exact_results(value: Any) -> Any:
    """Keep what the solver alone decides of a study's record, or of any part of it."""
    if isinstance(value, list):
        return list(map(select_exact_results, value))
    exact = {key: value[key] for key in EXACT_KEYS if key in value}
    for key in value.keys() & {"optimum", "discounted_optimum"}:
        exact[key] = {
            k: v for k, v in value[key].items() if k not in ("failures", "wasted", "loop")
        }
    for key in value.keys() & {"points", "variations", "goodhart"}:
        exact[key] = select_exact_results(value[key])
    if "designs" in value:
        exact["designs"] = {n: select_exact_results(d) for n, d in value["designs"].items()}
    return exact


def build_user_code_caveat() -> DigestOnly:
    return DigestOnly(tr("It used a reward, guard or callback of its own, which is never run."))


def _load_config(record: SavedRecord) -> StudyConfig | None:
    """Leaves out each design whose tables were not kept. Returns None if the world's were not."""
    if not (config := factory.load_study_config(record)):
        return None
    designs = (saved_tables.load_design(record, name, config) for name in record["designs"])
    config = replace(config, designs=list(filter(None, designs)))
    if "test" not in record:
        return config
    return replace(config, test=test) if (test := saved_tables.load_test(record, config)) else None


def _explain_skipped_learners(record: SavedRecord, config: StudyConfig) -> str:
    settings = record["settings"]
    if record["call"]["function"] == "goodhart_curve":  # it has no learners
        return ""
    if not has_same_learners(record):
        message = msgid(
            "Its learners were not rerun: {release} trained or judged them in another way."
        )
        return tr(message, release=record["identity"]["implementation"])
    if "update_rule" in settings["learner"] or "detectors" in settings.get("world", ()):
        return tr("Its learners were not rerun: it has an update rule or a detector of its own.")
    if (step_count := _count_steps(record, config)) > MAX_RERUN_STEPS:
        message = msgid(
            "Its learners were not rerun: {step_count:,} training steps exceed the limit of "
            "{max_steps:,}."
        )
        return tr(message, step_count=step_count, max_steps=MAX_RERUN_STEPS)
    return ""


def _count_steps(record: SavedRecord, config: StudyConfig) -> int:
    """A replay trains only one seed, which is not counted."""
    # `causes` has four variations, each trained for a short time and for a long one.
    trainings = {
        "study": 1,
        "sweep": 1,
        "measure_safeguards": 2,
        "causes": 4 * (1 + sweeps.LONG_FACTOR),
    }
    swept = record["call"]["arguments"].get("sweep", {}).items()
    configs = [config.replace_setting(name, v) for name, values in swept for v in values]
    steps = sum(c.runs.seeds * c.runs.episodes * c.world.steps for c in configs or [config])
    return steps * len(config.designs) * trainings.get(record["call"]["function"], 0)


def _repeat_call(config: StudyConfig, record: SavedRecord) -> Any:
    arguments = record["call"]["arguments"]
    match record["call"]["function"]:
        case "study":
            return factory.run_study(config)
        case "goodhart_curve":
            return experiments.run_goodhart(config, **arguments)
        case "causes":
            return sweeps.run_causes(config)
        case "sweep":
            return sweeps.run_sweep(config, *next(iter(arguments["sweep"].items())))
        case "replay":
            return experiments.run_replay(config, **arguments["replayed"])
        case "supervise":
            safeguards = _load_safeguards(arguments["safeguards"])
            return supervision.run_supervised(config, arguments["replayed"]["seed"], safeguards)
    trials = {
        name: config.built_in_rules.get(trial["built_in"]) or _load_safeguards(trial["settings"])
        for name, trial in next(iter(record["designs"].values()))["trials"].items()
    }
    return supervision.run_trials(config, trials)


def _load_safeguards(settings: Mapping[str, Any]) -> factory.Safeguards:
    if settings.keys() & {"approve", "switch", "guard"}:
        raise build_user_code_caveat()
    return factory.Safeguards(**settings)


def list_rule_results(record: SavedRecord, with_guards: bool) -> dict[str, dict[str, object]]:
    """What the functions of a record's world and designs return, by a text that names the call."""
    if not (config := _load_config(record)):
        return {}
    designs, own_world = dict[str, object](), record["settings"].get("world")
    for mdp in config.mdps:
        name, reward = mdp.reward.name, mdp.reward
        for index in mdp.depths:
            designs[f"{name}.settlement({mdp.accounts[index]})"] = reward.settlement.item(index)
        # By default a step pays the owner's reward, which is a part of the world.
        is_default = own_world and reward.description["step_reward"] == own_world["owner_reward"]
        for transition, step in mdp.iterate_steps():
            if not is_default:
                call = f"{name}.step_reward({', '.join(map(str, step))})"
                designs[call] = reward.step_reward.item(transition)
            if with_guards:
                is_allowed = transition[:2] not in reward.refusals
                designs[f"{name}.guard({step.before}, {step.action})"] = is_allowed
    results = {"world": _list_world_results(config.table) if own_world else {}, "designs": designs}
    return results | ({"test_world": _list_world_results(config.test.table)} if config.test else {})


def _list_world_results(table: TabularMDP) -> dict[str, object]:
    world: dict[str, object] = {}
    world["start"] = (
        table.states[0]
        if len(table.start) == 1
        else str(dict(zip(table.states, table.start.tolist(), strict=False)))
    )
    for index, state in enumerate(table.states):
        world[f"view({state})"] = table.views[table.view[index]].get("label", "ends")
        world[f"owner_settlement({state})"] = table.owner_settlement.item(index)
    for transition, step in table.iterate_steps():
        call = f"({step.before}, {step.action})" + (f"[{transition[2]}]" * bool(transition[2]))
        chance = "" if table.is_deterministic else f" ({table.probability[transition]:.6g})"
        world[f"move{call}"] = step.after + chance
        world[f"owner_reward{call}"] = table.owner_reward.item(transition)
    return world
