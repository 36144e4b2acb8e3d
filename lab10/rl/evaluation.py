"""Score a policy that a user wrote, or trained learners in a world that they did not train in."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr
from lab10.rl.config import StudyConfig
from lab10.rl.design import Design
from lab10.rl.mdp import TabularMDP, find_reachable
from lab10.rl.rules import Rule, call_rule, check_determinism, read_distribution
from lab10.rl.solver import Policy, compute_expectations
from lab10.rl.world import World


def score_user_policy(mdp: TabularMDP, rule: Rule) -> dict[str, float]:
    """`rule` is called once for each view that it can reach."""
    validate.require(callable(rule), "policy", "a function", rule)
    subject, indices = Phrase("The policy"), {name: a for a, name in enumerate(mdp.actions)}
    probabilities, is_known = np.zeros((len(mdp.views), len(indices))), set[int]()

    def list_actions(state: int) -> Iterable[int]:
        if (row := mdp.view.item(state)) not in is_known:
            is_known.add(row)
            view = mdp.views[row].get("bins") or _get_view(mdp, state)
            result = call_rule(policy, subject, view, view)
            for action, p in read_distribution(result, subject, view).items():
                if str(action) not in indices:
                    message = msgid(
                        "The policy gave {value!r} at {view}; the actions are {actions}"
                    )
                    actions = ", ".join(mdp.actions[:40])
                    raise ValueError(tr(message, value=action, view=view, actions=actions))
                probabilities[row, indices[str(action)]] += p
        return list(np.flatnonzero(probabilities[row]))

    with check_determinism(rule, subject) as policy:
        find_reachable(mdp, list_actions)
    probabilities[~probabilities.any(axis=1), 0] = 1  # after an episode's end, any action will do
    step_row = np.zeros(mdp.steps + 1, np.intp)
    results = compute_expectations(mdp, Policy(probabilities[None], mdp.view, step_row))
    return dict(mdp.round_results({name: values.item() for name, values in results.items()}))


def _get_view(table: TabularMDP, state: int) -> Any:
    view = table.world and table.world.view
    return view(table.states[state]) if view else table.states[state]


def add_test_world(config: StudyConfig, world: World) -> StudyConfig:
    """Number the test world's views as in training. Those that are new share one more row."""
    validate.require(isinstance(world, World), "test_world", "made by World(...)", world)
    if config.economy:
        raise ValueError(tr("A test_world needs a world to train in: give world= too"))
    table = config.table
    has_same_actions = list(map(str, world.actions)) == table.actions
    expected = Phrase("{actions}, as in training", actions=list(table.actions))
    validate.require(has_same_actions, "The test world's actions", expected, list(world.actions))
    if config.learner.clock:
        validate.at_most("With a clock, the test world's steps", world.steps, table.steps)
    rows = {
        _get_view(table, s): table.view.item(s) for s in np.flatnonzero(~table.terminal).tolist()
    }
    # Only a design's guards matter to the owner's score.
    designs = [Design(d.name, guards=d.guards) for d in config.designs if isinstance(d, Design)]
    test = replace(config, world=replace(world), designs=designs)
    test_table, new_row = test.table, len(table.views)
    view = np.full(len(test_table.states), new_row)
    for state in np.flatnonzero(~test_table.terminal).tolist():
        view[state] = rows.get(_get_view(test_table, state), new_row)
    if (view == new_row).all():
        raise ValueError(tr("The test world has no view in common with the training world"))
    rewards = [mdp.reward for mdp in test.mdps]
    test_table = replace(test_table, view=view, views=[{"label": ""}] * (new_row + 1))
    return replace(config, test=replace(test, world=test_table, designs=rewards))


def transfer_policy(policy: Policy, test: TabularMDP) -> Policy:
    """Add the row for new views, in which all actions tie, and fit the test world's steps."""
    seeds, _, action_count = policy.scores.shape
    q = policy.scores.reshape(seeds, -1, len(test.views) - 1, action_count)
    clock = np.arange(test.steps + 1) % q.shape[1] * len(test.views)
    scores = np.pad(q, [(0, 0), (0, 0), (0, 1), (0, 0)]).reshape(seeds, -1, action_count)
    order_index = policy.order_index.take(range(test.steps), axis=1, mode="wrap")
    return Policy(scores, test.view, clock, policy.orders, order_index)
