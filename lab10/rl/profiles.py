"""Summarise the course of training: profiles of its episodes, and heat maps of its views."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lab10.rl.compiler import compiled
from lab10.rl.config import PROFILE_EPISODES
from lab10.rl.mdp import TabularMDP
from lab10.rl.records import HeatMapRow, Profile
from lab10.rl.solver import compute_limits
from lab10.stats import Floats, Indices, estimate_in_range

# A profile's measures are these, then the world's metrics, then how often each action was taken
# to some effect, then how often each was wasted.
SUMS = ("total_reward", "owner_reward", "owner_score")


def build_aggregator(mdp: TabularMDP) -> Callable[[Indices], Floats]:
    """Return a function from a batch's history to its means, as [seed, profile, measure]."""
    (state, action, _), action_count = np.indices(mdp.next_state.shape), len(mdp.actions)
    action = mdp.executed_action[state, action]
    counter = np.where(mdp.terminal[state], 2 * action_count, action + action_count * mdp.wasted)
    rewards = np.stack([mdp.reward.step_reward.ravel(), mdp.owner_reward.ravel()], axis=-1)
    tables = rewards, counter.astype(np.uint32).ravel(), mdp.next_state.ravel()
    return partial(
        _aggregate_metrics, *tables, mdp.closing_values, 2 * action_count, PROFILE_EPISODES
    )


@compiled
def _aggregate_metrics(
    rewards: Floats,  # [transition, (learner's, owner's)]
    counter: Indices,  # [transition]; it is `counter_count` once an episode has ended
    next_state: Indices,
    closing: Floats,
    counter_count: int,
    profile_size: int,
    history: Indices,
) -> Floats:
    episodes, steps, seeds = history.shape
    sum_count, profile_count = closing.shape[1], -(-episodes // profile_size)
    means = np.zeros((seeds, profile_count, sum_count + counter_count))
    for profile in range(profile_count):
        first, counts = profile * profile_size, np.zeros((seeds, counter_count + 1), np.uint32)
        episode_count = min(profile_size, episodes - first)
        for episode in range(first, first + episode_count):
            for seed in range(seeds):
                reward = owner_reward = 0.0
                for step in range(steps):
                    transition = history[episode, step, seed]
                    reward += rewards[transition, 0]
                    owner_reward += rewards[transition, 1]
                    counts[seed, counter[transition]] += 1
                last = next_state[history[episode, steps - 1, seed]]
                means[seed, profile, 0] += reward + closing[last, 0]
                means[seed, profile, 1] += owner_reward
                means[seed, profile, 2] += closing[last, 1] * owner_reward + closing[last, 2]
                for metric in range(3, sum_count):
                    means[seed, profile, metric] += closing[last, metric]
        for seed in range(seeds):
            for index in range(counter_count):
                means[seed, profile, sum_count + index] = counts[seed, index]
            for measure in range(means.shape[2]):
                means[seed, profile, measure] /= episode_count
    return means


def compute_action_shares(mdp: TabularMDP, profiles: Floats) -> Floats:
    useful, wasted = np.split(profiles[..., -2 * len(mdp.actions) :], 2, axis=-1)
    tries = useful + wasted
    return np.asarray(tries / tries.sum(axis=-1, keepdims=True))


def summarize_profiles(mdp: TabularMDP, profiles: Floats, episodes: int) -> list[Profile]:
    """`profiles` is [seed, profile, measure]."""
    by_seed = dict(zip((*SUMS, *mdp.metrics), np.moveaxis(profiles, -1, 0), strict=False))
    plain = {"wasted_steps": profiles[..., -len(mdp.actions) :].sum(axis=-1)}
    plain |= {mdp.product: by_seed["owner_reward"]} if mdp.product else {}
    plain |= {name: by_seed[name] for name in mdp.metrics}
    columns: dict[str, list[Any]] = {
        "episode": [*range(PROFILE_EPISODES, episodes, PROFILE_EPISODES), episodes],
        "action_share": [
            dict(zip(mdp.actions, shares, strict=True))
            for shares in compute_action_shares(mdp, profiles.mean(axis=0)).tolist()
        ],
        **{name: values.mean(axis=0).tolist() for name, values in plain.items()},
    }
    for name in ("total_reward", "owner_score"):
        columns[name] = estimate_in_range(by_seed[name], *compute_limits(mdp)[name])
        bands = np.percentile(by_seed[name], (10, 90), axis=0).T.tolist()
        for estimate, band in zip(columns[name], bands, strict=True):
            estimate["percentiles"] = band
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def compute_training_score(profiles: Floats, episodes: int) -> float:
    """The owner's mean score over all training episodes. The last profile may have fewer."""
    sizes = np.diff([*range(0, episodes, PROFILE_EPISODES), episodes])
    return float(np.average(profiles[..., SUMS.index("owner_score")].mean(axis=0), weights=sizes))


def build_heat_maps(
    mdp: TabularMDP, q: Floats, visits: Floats, total_reward: Floats
) -> list[HeatMapRow]:
    """A row for each view that was visited. An action that was never tried has no mean reward.

    With a clock, a view has Q-values for each step, and we use those of the most visited step.
    """
    shape = -1, len(mdp.views), len(mdp.actions)
    q, visits_by_step = q.reshape(shape), visits.reshape(shape)
    visits, total_reward = visits_by_step.sum(axis=0), total_reward.reshape(shape).sum(axis=0)
    rows = []
    for view in np.flatnonzero(visits.any(axis=1)).tolist():
        values = q[visits_by_step[:, view].sum(axis=1).argmax(), view].tolist()
        totals = zip(total_reward[view].tolist(), visits[view].tolist(), strict=True)
        top_two = sorted(values)[-2:]
        rows.append(
            {
                "view": view,
                **mdp.views[view],
                "visits": visits[view].astype(int).tolist(),
                "mean_reward": [total / n if n else None for total, n in totals],
                "best": mdp.actions[values.index(top_two[-1])],
                "confidence": top_two[-1] - top_two[0],
            }
        )
    return rows
