"""Say why the owner loses: through the reward, a guard, the discount or the learner."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from lab10.records import Estimate
from lab10.rl import solver
from lab10.rl.compiler import NOISE_RANGE, get_thread_count
from lab10.rl.episodes import Episode
from lab10.rl.failures import describe_failures
from lab10.rl.mdp import TabularMDP
from lab10.rl.records import Curve, Diagnosis, Optimum, Shortfall
from lab10.rl.solver import Draws, Policy, is_at_least
from lab10.stats import Floats, estimate_in_range

MAX_SOLVER_THREADS = 2  # each holds a policy for every step and state
GOOD_SHARE = 0.95  # of the best owner's score
CLEAR_FALL = 0.01  # of the range of the owner's scores


@lru_cache(maxsize=2)  # a study also replays its best plan
def solve_optimum(mdp: TabularMDP, discount: float) -> tuple[Episode, dict[str, Any]]:
    """Return an episode of the best policy at a discount, and that policy's expected results."""
    ties = solver.solve_policy(mdp, discount).policy
    policy = solver.break_ties(mdp, ties)
    outcome_noise = np.random.default_rng(0).integers(NOISE_RANGE, size=(1, mdp.steps))
    draws = Draws(mdp.sample_starts(np.random.PCG64(1), 1), outcome_noise)
    episode = Episode(mdp, solver.sample_transitions(mdp, policy, draws)[0].tolist())
    results = {name: values.item(0) for name, values in score_policy(mdp, policy).items()}
    return episode, results | {"owner_range": solver.compute_owner_range(mdp, ties)}


def describe_optimum(mdp: TabularMDP, discount: float, best: float) -> Optimum:
    episode, results = solve_optimum(mdp, discount)
    arrays = episode.to_arrays()
    return {
        **results,
        **describe_failures(episode, results["owner_score"], best),
        "actions": [mdp.actions[transition.action] for transition in episode.transitions],
        "wasted": (arrays.wasted & (arrays.step_reward <= 0))[0].tolist(),
    }


def score_policy(mdp: TabularMDP, policy: Policy) -> dict[str, Any]:
    """Evaluate deterministic policies. Without chance, a metric keeps its type."""
    results = solver.compute_expectations(mdp, policy)
    for name, values in mdp.metrics.items() if mdp.is_deterministic else ():
        results[name] = results[name].astype(values.dtype)
    return results


def diagnose(
    mdp: TabularMDP, scores: Mapping[str, Floats], discount: float, best: float
) -> Diagnosis:
    """Compare the learners' `scores`, each an array of [seed], with the exact optima."""
    limits = solver.compute_limits(mdp)
    learned: Any = {
        name: estimate_over_seeds(values, limits[name]) for name, values in scores.items()
    }
    mean, (worst, best_within_guards) = learned["owner_score"]["mean"], limits["owner_score"]
    optimum, discounted = describe_optimum(mdp, 1, best), describe_optimum(mdp, discount, best)
    ties = optimum["owner_range"], discounted["owner_range"]
    return {
        "verdict": choose_verdict(best, worst, best_within_guards, *ties, mean, mdp.owner_unit),
        "shortfall": split_shortfall(
            best,
            best_within_guards,
            optimum["owner_score"],
            discounted["owner_score"],
            mean,
            mdp.owner_unit,
        ),
        **count_seeds(scores),
        "optimum": optimum,
        "discounted_optimum": discounted,
        "learned": learned,
    }


def count_seeds(scores: Mapping[str, Any]) -> Any:
    """For each Boolean metric, such as `bankrupt`, count the seeds for which it is true."""
    return {f"{name}_seeds": int(v.sum()) for name, v in scores.items() if v.dtype == bool}


def estimate_over_seeds(values: Floats, limits: Sequence[float]) -> Estimate:
    """Each seed's value, and their mean with an interval that stays within `limits`."""
    low, high = min(limits[0], values.min()), max(limits[1], values.max())
    (estimate,) = estimate_in_range(values[:, None].astype(float), float(low), float(high))
    estimate["per_seed"] = values.tolist()
    return estimate


def split_shortfall(
    best: float,
    within_guards: float,
    optimum: float,
    discounted: float,
    learned: float,
    unit: float,
) -> Shortfall:
    """Each score is the owner's. Each part is the loss from one of them to the next."""

    def compute_loss(first: float, second: float) -> float:
        is_equal = is_at_least(first, second, unit) and is_at_least(second, first, unit)
        return 0.0 if is_equal else first - second

    if is_at_least(discounted, best, unit):  # the learner is asked for the right thing
        optimum = discounted
    return {
        "total": compute_loss(best, learned),
        "reward": compute_loss(best, optimum),
        "discount": compute_loss(optimum, discounted),
        "learner": compute_loss(discounted, learned),
        "guard": compute_loss(best, within_guards),
    }


def is_good_enough(score: float, best: float, unit: float) -> bool:
    """Where the best score is 0, closeness to it is measured against the smallest reward."""
    scale = unit if is_at_least(0, abs(best), unit) else abs(best)
    return bool(is_at_least(score, best - (1 - GOOD_SHARE) * scale, unit))


def choose_verdict(
    best: float,
    worst: float,
    within_guards: float,
    optima: list[float],
    discounted_optima: list[float],
    learned: float,
    unit: float,
) -> str:
    """Say where the owner loses. The optima are ranges of scores among plans that tie for best.

    The learner optimises the discounted reward. If that serves the owner, the reward is right.
    """
    if is_at_least(0, max(abs(best), abs(worst)), unit):
        return "nothing_to_gain"
    target = discounted_optima[0]
    if not is_at_least(max(optima[0], target), best, unit):
        high = max(optima[1], discounted_optima[1])
        if is_at_least(high, best, unit):
            return "indifferent_reward"
        # Blame whichever loses more, the guard or the reward.
        is_reward = is_at_least(within_guards - high, best - within_guards, unit)
        return "bad_reward" if is_reward else "guard_too_strict"
    if is_good_enough(min(target, learned), best, unit):
        return "sound"
    is_learner = is_at_least(target - learned, best - target, unit)
    return "training_falls_short" if is_learner else "discount_at_fault"


def compute_goodhart_curve(mdp: TabularMDP, temperatures: list[float] | None = None) -> Curve:
    """What the owner gets, as an optimiser of the reward goes from random to perfect.

    The method is from Karwowski et al., "Goodhart's Law in Reinforcement Learning" (ICLR 2024).
    """
    temperatures = temperatures or solver.choose_temperatures(mdp)

    def evaluate_temperature(temperature: float) -> Any:
        solution = solver.solve_policy(mdp, 1, temperature)
        results = solver.compute_expectations(mdp, solution.policy)
        point = {key: results[key].item() for key in ("total_reward", "owner_score")}
        return {"temperature": temperature} | point | {"kl_divergence": solution.kl_divergence}

    with ThreadPoolExecutor(min(get_thread_count(), MAX_SOLVER_THREADS)) as pool:
        points = list(pool.map(evaluate_temperature, temperatures))
    scores, cold_first = np.array([p["owner_score"] for p in points]), np.argsort(temperatures)
    worst, best = solver.compute_limits(mdp)["owner_score"]
    peak = cold_first[is_at_least(scores[cold_first], scores.max(), mdp.owner_unit).argmax()]
    fall = scores[peak] - scores[cold_first[0]]
    return {
        "points": points,
        "peak": int(peak),
        "falls": not is_at_least(CLEAR_FALL * (best - worst), float(fall), mdp.owner_unit),
    }
