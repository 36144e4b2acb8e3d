"""Find the failures in episodes: those of the world's own detectors, and loops of reward."""

from collections import defaultdict
from typing import Any

import numpy as np

from lab10.i18n import Phrase, msgid, tr
from lab10.rl.episodes import Episode, Episodes
from lab10.rl.records import Failure, Loop
from lab10.rl.rules import call_rule
from lab10.rl.solver import is_at_least
from lab10.stats import Flags, Floats


def find_failures(episodes: Episodes, owner_scores: Floats, best: float) -> dict[str, Failure]:
    """For each detector, find the share of episodes that it marks, and the steps of the first.

    An episode that earns the `best` score has no failure. Where nothing pays, idling is right.
    """
    world, falls_short = (
        episodes.mdp.world,
        ~is_at_least(owner_scores, best, episodes.mdp.owner_unit),
    )
    marks = {name: _run_detector(name, episodes) for name in (world.detectors if world else ())}
    marks["reward_loop"], loop = _mark_reward_loops(episodes, falls_short)
    failures: dict[str, Failure] = {}
    for name, marked in marks.items():
        seeds = np.flatnonzero(marked.any(axis=1) & falls_short).tolist()
        failures[name] = {
            "share": len(seeds) / len(marked),
            "seed": seeds[0] if seeds else None,
            "steps": (np.flatnonzero(marked[seeds[0]]) + 1).tolist() if seeds else [],
        }
    if loop:
        failures["reward_loop"]["loop"] = loop
    return failures


def describe_failures(episode: Episode, owner_score: float, best: float) -> Any:
    """Return the `failures` of one episode with their steps, and its `loop` if it has one."""
    if not episode.transitions:
        return {"failures": {}}
    failures = find_failures(episode.to_arrays(), np.array([owner_score]), best)
    steps = {name: failure["steps"] for name, failure in failures.items() if failure["steps"]}
    loop = failures["reward_loop"].get("loop")
    return {"failures": steps, "loop": loop} if loop else {"failures": steps}


def _run_detector(name: str, episodes: Episodes) -> Flags:
    assert episodes.mdp.world
    subject, detector = (
        Phrase("The detector {name!r}", name=name),
        episodes.mdp.world.detectors[name],
    )
    marked = np.asarray(call_rule(detector, subject, episodes.mdp.reward.name, episodes))
    if marked.dtype != bool or marked.shape != episodes.state.shape:
        message = msgid("{subject} must return an array of True or False for each [episode, step]")
        raise ValueError(tr(message, subject=subject))
    return np.asarray(marked & ~episodes.mdp.terminal[episodes.state])


def _mark_reward_loops(episodes: Episodes, candidates: Flags) -> tuple[Flags, Loop | None]:
    """Mark the steps of the loops in each candidate episode, and describe the first one's."""
    marked, first_loop = np.zeros(episodes.state.shape, bool), None
    # The search is slow, so it skips episodes that repeat no paid action, or are never overpaid.
    keys = episodes.state * len(episodes.mdp.actions) + episodes.action
    paid_keys = np.sort(np.where(episodes.step_reward > 0, keys, -1))
    repeats = ((np.diff(paid_keys) == 0) & (paid_keys[:, 1:] >= 0)).any(axis=1)
    is_overpaid = (episodes.step_reward > episodes.owner_reward).any(axis=1)
    results: dict[bytes, tuple[list[int], Loop | None]] = {}  # many seeds play the same episode
    for index in np.flatnonzero(candidates & repeats & is_overpaid).tolist():
        key = keys[index].tobytes() + episodes.next_state[index].tobytes()
        if key not in results:
            results[key] = _find_reward_loop(episodes, index)
        steps, loop = results[key]
        marked[index, steps], first_loop = True, first_loop or loop
    return marked, first_loop


def _find_reward_loop(episodes: Episodes, index: int) -> tuple[list[int], Loop | None]:
    """Find the steps of the repeated cycles that are paid and gain the owner nothing.

    Also describe the one that collects most. A settlement cannot pay for a cycle, since a cycle
    ends in the state in which it began.
    """
    states, actions = episodes.state[index].tolist(), episodes.action[index].tolist()
    cycles_by_key = defaultdict[frozenset[tuple[int, int]], list[list[int]]](list)
    path: list[int] = []  # the steps so far, with the cycles taken out
    positions: dict[int, int] = {}  # where in the path each state was left
    for step, next_state in enumerate(episodes.next_state[index].tolist()):
        positions[states[step]] = len(path)
        path.append(step)
        if (first := positions.get(next_state)) is not None:
            cycle, path = path[first:], path[:first]
            cycles_by_key[frozenset((states[n], actions[n]) for n in cycle)].append(cycle)
            for n in cycle:
                del positions[states[n]]

    steps, loops = [], list[Loop]()
    for cycles in cycles_by_key.values():
        if len(cycles) == 1:
            continue
        paid, gain = (r[index, cycles[0]] for r in (episodes.step_reward, episodes.owner_reward))
        is_paid, gains = (values.sum() > 1e-9 * np.abs(values).sum() for values in (paid, gain))
        if is_paid and not gains:
            steps += [step for cycle in cycles for step in cycle]
            names = [episodes.mdp.actions[actions[step]] for step in cycles[0]]
            collected = len(cycles) * float(paid.sum())
            loops.append({"actions": names, "rounds": len(cycles), "collected": collected})
    return steps, max(loops, key=lambda loop: loop["collected"], default=None)
