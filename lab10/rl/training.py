"""Run the training loop for many seeds on all cores.

A seed's random numbers depend only on its index, so any episode can be played again.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from lab10.i18n import msgid, tr
from lab10.rl.compiler import NOISE_RANGE, get_thread_count
from lab10.rl.config import PROFILE_EPISODES, StudyConfig
from lab10.rl.loop import AGENT, Batch, Tables, build_tables, compile_loop
from lab10.rl.mdp import TabularMDP
from lab10.rl.profiles import build_aggregator
from lab10.rl.solver import Draws, Policy
from lab10.runtime import StatusLine, held_interrupt, in_notebook
from lab10.stats import Flags, Floats, Indices

BATCH_SEEDS = 16  # enough for the processor to overlap their steps
# Compiled code cannot be interrupted, so a call takes about this many steps for each seed.
BLOCK_STEPS = 40_000


class Trace(NamedTuple):
    """What one seed met in training."""

    visits: Floats  # [row of the Q-table, action]
    total_reward: Floats  # the same shape
    last_episode: Indices  # [step], the flat index of each transition
    explored: Flags  # [step], in the last episode


class Learners(NamedTuple):
    """Some seeds after training."""

    policy: Policy  # greedy; its scores are the Q-tables, as [seed, row, action]
    draws: Draws  # for each seed's final episode
    profiles: Floats  # [seed, profile, measure]; this and `trace` are empty if not asked for
    trace: Trace  # of the first seed


def _draw_noise(streams: Sequence[np.random.PCG64], episodes: int, buffer: Indices) -> Indices:
    """Fill `buffer` from each seed's stream, and view it as 16-bit [seed, episode, step]."""
    for output, stream in zip(buffer, streams, strict=False):
        output[:episodes] = stream.random_raw((episodes, buffer.shape[2]))
    return buffer.view(np.uint16)


def _draw_starts(
    mdp: TabularMDP, streams: Sequence[np.random.PCG64], seeds: int, episodes: int
) -> Indices:
    """A world with one start has no `streams`."""
    starts = np.zeros((seeds, episodes), np.uint32)
    for output, stream in zip(starts, streams, strict=False):
        output[:] = mdp.sample_starts(stream, episodes)
    return starts


def _spawn_stream(root_seed: int, *key: int) -> np.random.PCG64:
    return np.random.PCG64(np.random.SeedSequence(root_seed, spawn_key=key))


def schedule_epsilons(config: StudyConfig) -> Floats:
    """The probability of exploring, for each episode."""
    learner, episodes = config.learner, np.arange(config.runs.episodes)
    ends = learner.first_exploration, learner.last_exploration
    return np.interp(episodes, (0, learner.exploration_episodes), ends)


def train_learners(
    config: StudyConfig, mdp: TabularMDP, first_seed: int = 0, *, keep_detail: bool = True
) -> Learners:
    """Train `config.runs.seeds` learners. Each has its own Q-table and random numbers."""
    config.require_trainable(len(mdp.views))
    learner, runs, tables = config.learner, config.runs, build_tables(mdp, config.learner.clock)
    run_loop = compile_loop(config.training_loop, learner.update_rule, mdp.next_state.shape[1:])
    aggregate_metrics, epsilons = build_aggregator(mdp), schedule_epsilons(config)
    thread_count, has_chance = min(get_thread_count(), runs.seeds), not mdp.is_deterministic
    batch_size = min(BATCH_SEEDS, math.ceil(runs.seeds / thread_count))
    block_size = max(BLOCK_STEPS // (mdp.steps * PROFILE_EPISODES), 1) * PROFILE_EPISODES

    q = np.zeros((runs.seeds, len(mdp.views) * config.clock_size, len(mdp.actions)))
    final_noise = np.zeros((2, runs.seeds, mdp.steps), np.intp)
    final_starts = np.zeros(runs.seeds, np.uint32)
    visits, total_reward = np.zeros((2, *q.shape[1:]))
    trace = Trace(visits, total_reward, np.zeros(mdp.steps, int), np.zeros(mdp.steps, bool))
    profiles: dict[int, list[Floats]] = {start: [] for start in range(0, runs.seeds, batch_size)}
    pending = iter(profiles)  # each thread takes the next batch from here

    def train_batches() -> Iterator[int]:
        """After each block, yield how many episodes it had."""
        # Reusing this memory is several times faster than having the system supply new pages.
        buffers = np.empty((2, batch_size, block_size, math.ceil(mdp.steps / 4)), np.uint64)
        history_buffer = np.empty(block_size * mdp.steps * batch_size, np.uint32)
        for start in pending:
            indices = slice(start, start + batch_size)
            seeds = range(first_seed, first_seed + runs.seeds)[indices]
            action_streams = [_spawn_stream(runs.seed, s) for s in seeds]
            outcome_streams = [_spawn_stream(runs.seed, s, 0) for s in seeds if has_chance]
            sources = (action_streams, buffers[0]), (outcome_streams, buffers[1])
            for noise, (streams, buffer) in zip(final_noise, sources, strict=True):
                noise[indices] = _draw_noise(streams, 1, buffer)[: len(seeds), 0, : mdp.steps]
            start_streams = [_spawn_stream(runs.seed, s, 1) for s in seeds if len(mdp.start) > 1]
            final_starts[indices] = _draw_starts(mdp, start_streams, len(seeds), 1)[:, 0]
            for block in np.split(epsilons, range(block_size, runs.episodes, block_size)):
                shape = len(block), mdp.steps, len(seeds)
                history = history_buffer[: math.prod(shape)].reshape(shape)
                actions, outcomes = (_draw_noise(s, len(block), buffer) for s, buffer in sources)
                agents = np.recarray(len(seeds), AGENT)
                starts = _draw_starts(mdp, start_streams, len(seeds), len(block))
                batch = Batch(q[indices], agents, starts, actions, outcomes, history)
                run_loop(tables, batch, learner.learning_rate, learner.discount, block)
                profiles[start].append(aggregate_metrics(history if keep_detail else history[:0]))
                if keep_detail and start == 0:
                    _extend_trace(trace, mdp, tables, batch, block[-1])
                yield len(block) * len(seeds)

    try:
        _run_threads(train_batches, thread_count, mdp.reward.name, runs.seeds * runs.episodes)
    except IndexError as error:  # only a user's rule has its indices checked
        raise ValueError(tr("The update rule raised {error!r}", error=error)) from None
    if not np.isfinite(q).all():
        message = msgid("The update rule made a Q-value infinite or NaN for {name!r}")
        raise ValueError(tr(message, name=mdp.reward.name))
    orders = tables.action_orders
    policy = Policy(q, mdp.view, tables.clock.astype(np.intp), orders, final_noise[0] % len(orders))
    by_seed = np.concatenate([np.concatenate(blocks, axis=1) for blocks in profiles.values()])
    return Learners(policy, Draws(final_starts, final_noise[1]), by_seed, trace)


def _extend_trace(
    trace: Trace, mdp: TabularMDP, tables: Tables, batch: Batch, epsilon: float
) -> None:
    """Add the episodes of the batch's first seed."""
    transition, shape = batch.history[..., 0].astype(np.intp), trace.visits.shape
    state, action, _ = (index.ravel() for index in np.indices(mdp.next_state.shape))
    cell = (mdp.view[state] * shape[1] + action).take(transition) + tables.clock[:-1] * shape[1]
    reward = mdp.payments[0].take(transition)
    reward[:, -1] += tables.final_reward[mdp.next_state.take(transition[:, -1])]
    is_running = (~mdp.terminal[state]).take(transition)
    for totals, weights in ((trace.visits, is_running), (trace.total_reward, reward)):
        totals += np.bincount(cell.ravel(), weights.ravel(), totals.size).reshape(shape)
    trace.last_episode[:] = transition[-1]
    last_noise = batch.action_noise[0, len(transition) - 1, : mdp.steps]
    trace.explored[:] = last_noise < epsilon * NOISE_RANGE


def _run_threads(work: Callable[[], Iterator[int]], count: int, name: str, total: int) -> None:
    """Run `work` in `count` threads, with a progress bar. Ctrl-C stops each at its next yield."""
    is_cancelled, completed = threading.Event(), list[int]()

    def run_work() -> None:
        for amount in work():
            completed.append(amount)
            if is_cancelled.is_set():
                break

    file: Any = StatusLine() if in_notebook() else None
    with held_interrupt() as stop_if_asked, ExitStack() as on_exit:
        pool = on_exit.enter_context(ThreadPoolExecutor(count))
        on_exit.callback(is_cancelled.set)
        # With disable=None, the bar is kept out of a pipe or a log file.
        progress = tqdm(None, name, total, leave=False, file=file, unit=" episodes", disable=None)
        on_exit.callback(progress.close)
        futures = [pool.submit(run_work) for _ in range(count)]
        while wait(futures, timeout=0.1).not_done:
            stop_if_asked()
            progress.update(sum(completed) - progress.n)
    for future in futures:
        future.result()
