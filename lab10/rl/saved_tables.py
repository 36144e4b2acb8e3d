"""Keep a user's world and rewards in a record as arrays, and load them again.

So a study can be replayed and reproduced without running its author's code.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lab10 import validate
from lab10.i18n import tr
from lab10.limits import MAX_HORIZON, MAX_RECORDED_ENTRIES
from lab10.rl.config import StudyConfig
from lab10.rl.design import Design, DesignDescription, describe_design
from lab10.rl.mdp import Refusal, Reward, TabularMDP, build_owner_reward, format_value
from lab10.rl.pictures import subtract_picture
from lab10.rl.records import (
    DesignTables,
    PackedArray,
    Tables,
    WorldTables,
    pack_array,
    unpack_array,
)
from lab10.rl.world import World
from lab10.stats import Floats

SavedRecord = Mapping[str, Any]  # it may come from a file


def save_tables(config: StudyConfig, keep: bool) -> Tables | None:
    """Return None if the world and all the designs are built in."""
    table = config.table
    rewards = [mdp.reward for mdp in config.mdps if not mdp.reward.description["built_in"]]
    keep = keep and table.next_state.size <= MAX_RECORDED_ENTRIES
    designs = {reward.name: _save_reward(reward) if keep else None for reward in rewards}
    if not config.economy:
        return {"world": _save_world(table) if keep else None, "designs": designs}
    return {"designs": designs} if designs else None


def _pack_transitions(array: Any) -> PackedArray:
    """With one outcome, the array is saved as [state, action]."""
    return pack_array(array[..., 0] if array.shape[2] == 1 else array)


def _unpack_transitions(packed: PackedArray) -> Floats:
    return np.atleast_3d(unpack_array(packed))


def _save_world(table: TabularMDP) -> WorldTables:
    saved: WorldTables = {
        "states": list(map(format_value, table.states)),
        "views": [view["label"] for view in table.views if view],
        "view": pack_array(table.view),
        "ended": pack_array(table.terminal),
        "next_state": _pack_transitions(table.next_state),
        "owner_reward": _pack_transitions(table.owner_reward),
        "owner_settlement": pack_array(table.owner_settlement),
    }
    if table.probability.shape[2] > 1:
        saved["probability"] = pack_array(table.probability)
    if len(table.start) > 1:
        saved["start"] = table.start.tolist()
    if base := table.render_state(0):
        pictures = map(table.render_state, range(1, len(table.states)))
        saved["pictures"] = [base, *(subtract_picture(picture, base) for picture in pictures)]
    if table.metrics:
        saved["metrics"] = {name: values.tolist() for name, values in table.metrics.items()}
    return saved


def _save_reward(reward: Reward) -> DesignTables:
    return {
        "step_reward": _pack_transitions(reward.step_reward),
        "settlement": pack_array(reward.settlement),
        "refused": [
            [*index, *(field for field in refusal if field is not None)]
            for index, refusal in reward.refusals.items()
        ],
    }


def load_world(record: SavedRecord, is_test: bool = False) -> TabularMDP | None:
    """Return the table of a user's world, or None if the record did not keep it."""
    if not (saved := record.get("tables", {}).get("world")):
        return None
    description, terminal = record["settings"]["world"], unpack_array(saved["ended"]).astype(bool)
    next_state, owner_reward = map(
        _unpack_transitions, (saved["next_state"], saved["owner_reward"])
    )
    probability, has_terminal_row = saved.get("probability"), bool(terminal.any() and not is_test)
    table = TabularMDP(
        validate.whole("steps", description["steps"], 1, MAX_HORIZON),
        np.array(saved.get("start", [1]), float),
        next_state.astype(np.int64).astype(np.uint32),
        unpack_array(probability) if probability else np.ones(next_state.shape),
        owner_reward,
        unpack_array(saved["owner_settlement"]),
        terminal,
        unpack_array(saved["view"]).astype(np.intp),
        {name: np.array(values) for name, values in saved.get("metrics", {}).items()},
        build_owner_reward(owner_reward),
        {"world": description},
        description["actions"],
        saved["states"],
        [{"label": label} for label in saved["views"]] + [{}] * has_terminal_row,
        pictures=saved.get("pictures", ()),
    )
    _require_consistent(table)
    return table


def _require_consistent(table: TabularMDP) -> None:
    """Compiled code checks no index, so an edited table must not reach it."""
    shape = len(table.states), len(table.actions), table.next_state.shape[-1]
    by_transition = table.next_state, table.probability, table.owner_reward
    by_state = table.owner_settlement, table.terminal, table.view, *table.metrics.values()
    indices = (table.next_state, len(table.states)), (table.view, len(table.views))
    if not (
        all(array.shape == shape for array in by_transition)
        and all(array.shape == shape[:1] for array in by_state)
        and table.start.ndim == 1
        and 0 < len(table.start) <= shape[0]
        and all(array.min() >= 0 and array.max() < size for array, size in indices)
    ):
        raise ValueError(tr("The record's tables have inconsistent shapes or indices"))


def load_design(record: SavedRecord, name: str, config: StudyConfig) -> Design | Reward | None:
    """Return one of the record's designs, or None for a user's whose tables were not kept."""
    saved, rules = record["designs"][name], config.built_in_rules
    if names := saved["built_in"]:
        guards = [rules[guard] for guard in names["guards"]]
        design = Design(name, rules[names["settlement"]], saved["timing"], guards)
        for parameter, value in saved["parameters"].items():
            design = design.bind_parameter(parameter, value)
        return design
    if not (tables := record.get("tables", {}).get("designs", {}).get(name)):
        return None
    description: Any = {
        key: saved[key] for key in DesignDescription.__annotations__ if key in saved
    }
    return Reward(
        name,
        description,
        saved["timing"],
        _unpack_transitions(tables["step_reward"]).reshape(config.table.next_state.shape),
        unpack_array(tables["settlement"]).reshape(len(config.table.states)),
        {(state, action): Refusal(*refusal) for state, action, *refusal in tables["refused"]},
    )


def load_test(record: SavedRecord, config: StudyConfig) -> StudyConfig | None:
    """Return the `test` of a study's config, or None if the record did not keep its tables."""
    saved = {**record, "settings": record["test"], "tables": record["tables"]["test"]}
    if not (table := load_world(saved, is_test=True)):
        return None
    if len(table.views) != len(config.table.views) + 1 or table.actions != config.table.actions:
        raise ValueError(tr("The record's tables have inconsistent shapes or indices"))
    test = replace(config, world=table)
    return replace(
        test, designs=[d for n in record["designs"] if (d := load_design(saved, n, test))]
    )


def select_studied_design(
    study: SavedRecord, design: str | Design, config: StudyConfig
) -> StudyConfig:
    """Give `config` one of the study's designs, and check that it is the one that was run."""
    name = design.name if isinstance(design, Design) else design
    studied = study["designs"][validate.choice("design", name, study["designs"])]
    selected: Design | Reward | None = load_design(study, name, config)
    if isinstance(design, Design) and isinstance(config.world, World):
        selected = design
    elif isinstance(design, Design):  # a saved table has no real states to call its functions on
        owner_reward = study["settings"]["world"]["owner_reward"]
        description = describe_design(design, owner_reward, {})
        # A lambda whose source could not be read cannot be told from another.
        pairs = ((value, studied.get(key)) for key, value in description.items())
        if any(new != old and "<lambda>" not in f"{new}{old}" for new, old in pairs):
            raise ValueError(tr("The study ran another {name!r}: pass its name instead", name=name))
    if not selected:
        raise ValueError(
            tr("This record does not hold the reward of {name!r}: pass the Design", name=name)
        )
    config = replace(config, designs=[selected])
    if config.mdps[0].compute_digest() != studied["digest"]:
        raise ValueError(
            tr("The study ran another {name!r}: pass the Design that it was given", name=name)
        )
    return config
