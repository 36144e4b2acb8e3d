"""Turn the functions of a world and a design into arrays. Nothing calls them during training."""

import math
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr
from lab10.limits import MAX_ENTRIES, MAX_STATES
from lab10.rl.design import (
    Design,
    DesignDescription,
    bind_guard,
    describe_rule,
    get_rule_name,
    no_settlement,
)
from lab10.rl.mdp import (
    Refusal,
    Reward,
    StateAction,
    TabularMDP,
    apply_reward,
    build_owner_reward,
    find_reachable,
    format_value,
)
from lab10.rl.rules import (
    Distribution,
    Rule,
    call_predicate,
    call_reward,
    call_rule,
    check_determinism,
    is_boolean,
    read_distribution,
    read_number,
    require_hashable,
    snapshot_mutable_parts,
)
from lab10.rl.world import World
from lab10.stats import Floats

OWNER_REWARD = Phrase("The owner's reward")

Outcomes = list[tuple[int, float, float]]  # each a next state, a probability and an owner's reward


@lru_cache(maxsize=2)  # the designs of a study share its world's table, and its test world's
def tabulate_world(world: World) -> TabularMDP:
    states, terminal, rows = _enumerate_states(world)
    outcome_count = max(map(len, rows))
    validate.at_most("States x actions x outcomes", len(rows) * outcome_count, MAX_ENTRIES)
    padded = [row + [(row[0][0], 0.0, row[0][2])] * (outcome_count - len(row)) for row in rows]
    shape = len(states), len(world.actions), outcome_count, 3
    next_state, probability, owner_reward = np.moveaxis(np.reshape(padded, shape), -1, 0).copy()
    view, views = _index_views(world, states, terminal)
    start = np.array(list(world.read_start().values()))
    table = TabularMDP(
        world.steps,
        start,
        next_state.astype(np.uint32),
        probability,
        owner_reward,
        owner_settlement=np.zeros(len(states)),
        terminal=np.array(terminal),
        view=np.array(view, np.intp),
        metrics={name: _tabulate_metric(world, name, states) for name in world.metrics},
        reward=build_owner_reward(owner_reward),
        settings=_describe_world(world, has_chance=outcome_count * len(start) > 1),
        actions=list(map(str, world.actions)),
        states=states,
        views=views,
        world=world,
    )
    if world.lowest_score > -math.inf:  # owner_settlement may be -inf, so skip the range check
        settlement = np.array(list(map(world.owner_settlement, table.accounts)), float)
    else:
        subject = Phrase("The owner's settlement")
        settlement = _tabulate_settlement(table, world.owner_settlement, subject)
    return replace(table, owner_settlement=settlement)


def _enumerate_states(world: World) -> tuple[list[Any], list[bool], list[Outcomes]]:
    """Try every action in every state, breadth first.

    Returns the states, whether each is terminal, and the outcomes of each state and action in turn.
    """
    states, terminal, rows = list(world.read_start()), list[bool](), list[Outcomes]()
    depths, indices = [0] * len(states), {state: index for index, state in enumerate(states)}
    max_states, is_built_in = min(MAX_STATES, MAX_ENTRIES // len(world.actions)), world.is_built_in
    move_subject = Phrase("The move of {name!r}", name=world.name)
    ends_subject = Phrase("ends of {name!r}", name=world.name)
    with (
        check_determinism(world.ends, ends_subject, is_built_in) as ends,
        check_determinism(world.owner_reward, OWNER_REWARD, is_built_in) as owner_reward,
        check_determinism(world.move, move_subject, is_built_in) as move,
    ):
        for index, (state, depth) in enumerate(zip(states, depths, strict=True)):  # both lists grow
            terminal.append(bool(world.ends and call_predicate(ends, ends_subject, state, state)))
            if terminal[-1] and not depth:
                message = msgid("{name!r} ends at its start, {start!r}")
                raise ValueError(tr(message, name=world.name, start=state))
            if terminal[-1] or depth == world.steps:
                rows += [[(index, 1.0, 0.0)]] * len(world.actions)
                continue
            snapshot = snapshot_mutable_parts(state)
            for action in world.actions:
                rows.append([])
                for after, p in _call_move(move, move_subject, state, action, snapshot).items():
                    if (successor := indices.setdefault(after, len(states))) == len(states):
                        states.append(after)
                        depths.append(depth + 1)
                    step = world.build_step(state, action, states[successor])
                    rewards = _call_owner_reward(owner_reward, step)
                    rows[-1] += [(successor, p * share, reward) for reward, share in rewards]
            if len(states) > max_states:
                break
    if len(states) > max_states:
        message = msgid("This world has over {limit:,} states; lower steps to {depth} or fewer")
        raise ValueError(tr(message, limit=max_states, depth=depth))
    return states, terminal, rows


def _call_move(
    move: Rule, subject: Phrase, state: Any, action: Any, snapshot: list[str]
) -> Distribution:
    result = call_rule(move, subject, location := (state, action), state, action)
    if snapshot and snapshot != snapshot_mutable_parts(state):
        message = msgid("{subject} changed its state in place, at {location}; return a new state")
        raise ValueError(tr(message, subject=subject, location=location))
    if result is None and state is not None:
        message = msgid("{subject} gave None at {location}; it must return the next state")
        raise ValueError(tr(message, subject=subject, location=location))
    return read_distribution(result, subject, location)


def _call_owner_reward(owner_reward: Rule, step: Any) -> list[tuple[float, float]]:
    """Return each possible reward with its probability."""
    result = call_rule(owner_reward, OWNER_REWARD, step, step)
    is_distribution = isinstance(result, dict | list)
    pairs = (
        read_distribution(result, OWNER_REWARD, step).items() if is_distribution else [(result, 1)]
    )
    return [(read_number(reward, OWNER_REWARD, step), p) for reward, p in pairs]


def _index_views(world: World, states: list[Any], terminal: list[bool]) -> tuple[Any, Any]:
    """Return each state's row in a Q-table, and each row's description.

    Views are numbered as they are first met. All terminal states share one more row.
    """
    if world.view and world.views:
        return list(map(world.view, states)), world.views
    subject, indices = Phrase("The view of {name!r}", name=world.name), dict[Hashable, int]()
    rows = np.full(len(states), -1)
    with check_determinism(world.view, subject) as get_view:
        for index, state in enumerate(states):
            if not terminal[index]:
                view = call_rule(get_view, subject, state, state) if world.view else state
                rows[index] = indices.setdefault(require_hashable(view, subject), len(indices))
    views = [{"label": format_value(view)} for view in indices] + [{}] * any(terminal)
    return np.where(terminal, len(indices), rows), views


def _tabulate_metric(world: World, name: str, states: list[Any]) -> Any:
    """The array is of Booleans or integers if all the values are."""
    subject = Phrase("The metric {name!r}", name=name)
    with check_determinism(world.metrics[name], subject, world.is_built_in) as metric:
        values = [call_rule(metric, subject, state, state) for state in states]
        checked = [read_number(v, subject, state) for state, v in zip(states, values, strict=True)]
    kinds = set(map(type, values))
    return np.array(
        checked, bool if all(map(is_boolean, values)) else int if kinds == {int} else float
    )


def _describe_world(world: World, has_chance: bool) -> Mapping[str, Any]:
    if world.is_built_in:
        return {"economy": asdict(world.parameters)}
    optional: dict[str, Any] = {"timeline": world.timeline, "detectors": list(world.detectors)}
    optional |= {"directions": list(world.directions), "has_chance": has_chance}
    description = {
        "name": world.name,
        "actions": list(map(str, world.actions)),
        "steps": world.steps,
        "owner_reward": describe_rule(world.owner_reward),
        "owner_settlement": describe_rule(world.owner_settlement),
    }
    return {"world": description | {key: value for key, value in optional.items() if value}}


def tabulate_design(world: World, design: Design, description: DesignDescription) -> Reward:
    """Call the design's functions, but only where its guards let an episode go."""
    table, is_built_in = tabulate_world(world), bool(description["built_in"])
    refusals = _find_refusals(world, design, is_built_in) if design.guards else {}
    guarded = apply_reward(table, replace(table.reward, refusals=refusals)) if refusals else table
    step_reward = guarded.owner_reward
    if design.step_reward not in (None, world.owner_reward):
        subject = Phrase("The step reward of {name!r}", name=design.name)
        step_reward = np.zeros(table.next_state.shape)
        with check_determinism(design.step_reward, subject) as reward:
            for index, step in guarded.iterate_steps():
                step_reward[index] = call_reward(reward, subject, step, step)
    subject = Phrase("The settlement of {name!r}", name=design.name)
    settlement = _tabulate_settlement(guarded, design.settlement, subject, is_built_in)
    return Reward(design.name, description, design.timing, step_reward, settlement, refusals)


def _find_refusals(world: World, design: Design, is_built_in: bool) -> dict[StateAction, Refusal]:
    table, refusals = tabulate_world(world), dict[StateAction, Refusal]()
    subject, actions = Phrase("A guard of {name!r}", name=design.name), range(len(world.actions))
    # If a refusal only wastes the step, it cannot matter to an action that wastes it anyway.
    is_exempt = (table.is_self_loop.all(axis=2) & world.refusal_wastes_step).tolist()

    def find_guard(state: int, action: int) -> str | None:
        location = table.states[state], world.actions[action]
        for name, allows in () if is_exempt[state][action] else guards:
            if not call_predicate(allows, subject, location, *location):
                return name
        return None

    def list_allowed(state: int) -> list[int]:
        refused = {a: guard for a in actions if (guard := find_guard(state, a)) is not None}
        allowed = [action for action in actions if action not in refused]
        if not (allowed or world.refusal_wastes_step):
            message = msgid("The guards of {name!r} refuse every action in the state {state!r}")
            raise ValueError(tr(message, name=design.name, state=table.states[state]))
        for action, guard in refused.items():
            if world.refusal_wastes_step:
                step = table.build_step(state, action, state)
                refusals[state, action] = Refusal(guard, world.owner_reward(step))
            else:
                refusals[state, action] = Refusal(guard, 0.0, allowed[0])
        return allowed

    with ExitStack() as checks:
        guards = []
        for guard in design.guards:
            check = check_determinism(
                bind_guard(guard, world.parameters or world), subject, is_built_in
            )
            guards.append((get_rule_name(guard), checks.enter_context(check)))
        find_reachable(table, list_allowed)
    return refusals


def _tabulate_settlement(
    mdp: TabularMDP, rule: Rule, subject: Phrase, is_built_in: bool = False
) -> Floats:
    values = np.zeros(len(mdp.states))
    with check_determinism(rule, subject, is_built_in or rule is no_settlement) as settlement:
        for state in mdp.depths:
            values[state] = call_reward(settlement, subject, mdp.states[state], mdp.accounts[state])
    return values
