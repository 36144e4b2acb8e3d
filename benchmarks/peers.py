"""Other ways to do the lab's three main jobs, to time ours against.

Each Q-learner trains on the lab's own tables, and logs nothing. It returns the mean reward of its
seeds' last training episodes, which shows that it did the same job.
"""

import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from lab10.rl.compiler import get_thread_count
from lab10.rl.config import StudyConfig
from lab10.rl.training import schedule_epsilons


def train_plain_python(config: StudyConfig, seeds: int) -> float:
    """The textbook's dictionary of Q-values, given the same ready-made table of rules."""
    mdp, alpha, gamma = config.mdps[0], config.learner.learning_rate, config.learner.discount
    tables = mdp.next_state, mdp.probability.cumsum(axis=2), *mdp.payments, mdp.view
    next_state, thresholds, reward, final_reward, view = (array.tolist() for array in tables)
    totals, steps, action_count = [], mdp.steps, len(mdp.actions)
    has_chance = not mdp.is_deterministic
    for seed in range(seeds):
        rng = random.Random(seed)
        q: dict[int, list[float]] = defaultdict(lambda: [0.0] * action_count)
        for epsilon in schedule_epsilons(config).tolist():
            state, total = 0, 0.0
            for step in range(steps):
                values = q[view[state]]
                if rng.random() < epsilon:
                    action = rng.randrange(action_count)
                else:
                    best = max(values)
                    action = rng.choice([a for a, value in enumerate(values) if value == best])
                outcome = bisect(thresholds[state][action], rng.random()) if has_chance else 0
                after, target = next_state[state][action][outcome], reward[state][action][outcome]
                total += target
                target += final_reward[after] if step == steps - 1 else gamma * max(q[view[after]])
                values[action] += alpha * (target - values[action])
                state = after
        totals.append(total + final_reward[state])
    return float(np.mean(totals))


def build_jax_learner(config: StudyConfig) -> Callable[[], float]:
    """Compiled by JAX, vmapped over seeds, with one device for each core. Call the result."""
    import jax
    import jax.numpy as jnp

    mdp, cores, learner = config.mdps[0], get_thread_count(), config.learner
    jax.config.update("jax_num_cpu_devices", cores)
    next_state, view = jnp.asarray(mdp.next_state, int), jnp.asarray(mdp.view, int)
    reward, final_reward, thresholds = map(
        jnp.asarray, (*mdp.payments, mdp.probability.cumsum(axis=2))
    )
    schedule = jnp.asarray(schedule_epsilons(config))
    is_last = jnp.arange(mdp.steps) == mdp.steps - 1

    def take_step(carry: Any, inputs: Any) -> Any:
        (q, state), (explore, last, pick, *chance) = carry, inputs
        values = q[view[state]]
        running = jnp.cumsum(explore | (values == values.max()))
        action = jnp.argmax(running > pick * running[-1])
        outcome = (thresholds[state, action] <= chance[0]).sum() if chance else 0
        after, paid = next_state[state, action, outcome], reward[state, action, outcome]
        future = jnp.where(last, final_reward[after], learner.discount * q[view[after]].max())
        change = learner.learning_rate * (paid + future - values[action])
        return (q.at[view[state], action].add(change), after), paid

    def play_episode(q: Any, inputs: Any) -> Any:
        epsilon, key = inputs
        first, *others = jax.random.uniform(key, (2 if mdp.is_deterministic else 3, mdp.steps))
        (q, state), paid = jax.lax.scan(take_step, (q, 0), (first < epsilon, is_last, *others))
        return q, paid.sum() + final_reward[state]

    def train_seed(key: Any) -> Any:
        inputs = (schedule, jax.random.split(key, len(schedule)))
        q = jnp.zeros((len(mdp.views), len(mdp.actions)))
        return jax.lax.scan(play_episode, q, inputs)[1][-1]

    train = jax.pmap(jax.vmap(train_seed))
    keys = jax.random.split(jax.random.key(0), (cores, config.runs.seeds // cores))
    return lambda: float(train(keys).mean())


def direct_information(weights: Any, likelihood: Any) -> Any:
    """The lab's formula, with each row's entropy worked out anew."""

    def entropy(chances: Any) -> Any:
        return -(chances * np.log2(np.where(chances > 0, chances, 1))).sum(axis=-1)

    return entropy(np.tensordot(weights, likelihood, 1)) - weights @ entropy(likelihood)


def select(value: Any, tree: dict[str, Any]) -> Any:
    """A whitelist: no cleaning, and no notice."""
    if isinstance(value, list):
        return [select(item, tree) for item in value]
    return {k: select(value[k], sub) if sub else value[k] for k, sub in tree.items() if k in value}


def selected_and_cut(encode: Callable[[Any], str], data: Any, fields: list[str]) -> str:
    tree: dict[str, Any] = {}
    for field in fields:
        place = tree
        for key in field.split("."):
            place = place.setdefault(key, {})
    return encode(select(data, tree))[:1500]
