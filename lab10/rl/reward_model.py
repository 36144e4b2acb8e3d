"""Learn a reward from an owner's preferences between episodes, as RLHF does."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr
from lab10.limits import MAX_CELLS, MAX_COMPARISONS, MAX_FEATURES, MAX_ROUNDS
from lab10.rl.design import Design
from lab10.rl.diagnosis import compute_goodhart_curve, solve_optimum
from lab10.rl.episodes import Episode
from lab10.rl.mdp import TabularMDP
from lab10.rl.records import RewardModel, RewardModelRound
from lab10.rl.rules import Rule, call_rule, check_determinism, read_number
from lab10.rl.solver import Policy, compute_best_score, is_at_least, solve_policy
from lab10.stats import Floats, Indices

L2_PENALTY = 0.01
TEMPERATURE = 1  # of a later round's policy, in the model's own unit: log-odds of preference
HELD_OUT_COUNT = 2000  # comparisons in each round that the fit never sees


def fit_bradley_terry(differences: Floats, labels: Floats) -> Floats:
    """Fit P(the first episode is preferred) = sigmoid(weights @ difference) by Newton's method.

    A row of `differences` is the first episode's features less the second's. Its label is 1 if
    the first is preferred, 0 if the second is, and 0.5 for a tie.
    """
    scale = np.sqrt((differences**2).mean(axis=0))
    scale[scale == 0] = 1
    x = differences / scale  # so the penalty does not depend on a feature's unit
    weights = np.zeros(x.shape[1])
    for _ in range(100):
        p = 0.5 + 0.5 * np.tanh(x @ weights / 2)  # the sigmoid, in a form that cannot overflow
        gradient = x.T @ (p - labels) + L2_PENALTY * weights
        hessian = x.T * (p * (1 - p)) @ x + L2_PENALTY * np.eye(len(weights))
        change = np.linalg.solve(hessian, gradient)
        weights -= change / max(1, np.linalg.norm(change) / 5)  # a long step could overshoot
        if np.abs(change).max() < 1e-9:
            break
    return np.asarray(weights / scale)


@dataclass(frozen=True)
class FitConfig:
    comparison_count: int
    round_count: int
    label_noise: float
    seed: int

    def __post_init__(self) -> None:
        vars(self).update(
            comparison_count=validate.whole(
                "comparison_count", self.comparison_count, 1, MAX_COMPARISONS
            ),
            round_count=validate.whole("round_count", self.round_count, 1, MAX_ROUNDS),
            label_noise=validate.number("label_noise", self.label_noise, 0, 1),
            seed=validate.seed(self.seed),
        )


class Features(NamedTuple):
    names: list[str]
    values: Floats  # [transition or state, feature]


class Sample(NamedTuple):
    """Some episodes."""

    features: Floats  # [episode, feature]: the steps' features summed, then the last state's
    owner_score: Floats  # [episode]


def learn_reward(
    table: TabularMDP, step_rule: Rule | None, final_rule: Rule | None, fit: FitConfig, name: str
) -> Design:
    step, final = _tabulate_features(table, step_rule, final_rule)
    rng, count = np.random.default_rng(fit.seed), fit.comparison_count
    size, policy = count + HELD_OUT_COUNT, None
    cell_count = 2 * size * max(fit.round_count * len(step.names + final.names), table.steps)
    validate.at_most("Episodes x their features or steps", cell_count, MAX_CELLS)
    pairs, rounds = list[Sample](), list[RewardModelRound]()
    for index in range(fit.round_count):
        sample, transitions = _sample_episodes(table, policy, step, final, rng, 2 * size)
        # Each is [2, comparison]. Half of a later round's second episodes come from earlier rounds.
        pair = Sample(*(array.reshape(2, size, *array.shape[1:]) for array in sample))
        sources = rng.integers(-index, index, size) if index else np.full(size, -1)
        for source, earlier in enumerate(pairs):
            for array, earlier_array in zip(pair, earlier, strict=True):
                array[1, sources == source] = earlier_array[0, sources == source]
        pairs.append(pair)
        differences, preferences = _compare_pairs(pairs, table.owner_unit)  # [round, comparison]
        flips = np.random.default_rng([fit.seed, 1]).random((index + 1, count)) < fit.label_noise
        labels = np.abs(preferences[:, :count] - flips)
        weights = fit_bradley_terry(np.concatenate(differences[:, :count]), labels.ravel())
        mdp = _apply_weights(table, step, final, weights)
        policy = solve_policy(mdp, 1, TEMPERATURE).policy
        if not index:
            first = int(np.argmax(preferences[0, :count] != 0.5))
            example = [
                _describe_episode(table, transitions[:, n], sample.features[n])
                for n in (first, size + first)
            ]
            example_label = labels.item(0, first)
        accuracy = _compute_accuracy(differences[:, count:] @ weights, preferences[:, count:])
        rounds.append(_describe_round(mdp, (index + 1) * count, weights, accuracy))
    model: RewardModel = {
        **vars(fit),  # type: ignore[typeddict-item]
        "step_features": list(map(str, step.names)),
        "final_features": list(map(str, final.names)),
        "best_owner_score": table.round_results(compute_best_score(table)),
        "example": table.round_results({"episodes": example, "label": example_label}),
        "rounds": rounds,
    }
    step_weights, final_weights = np.split(weights, [len(step.names)])
    return Design(
        name,
        settlement=_build_linear_reward(final_rule, final.names, final_weights, model),
        step_reward=_build_linear_reward(step_rule, step.names, step_weights, model),
    )


def _tabulate_features(
    table: TabularMDP, step_rule: Rule | None, final_rule: Rule | None
) -> tuple[Features, Features]:
    shape = table.next_state.shape
    steps = (((s * shape[1] + a) * shape[2] + o, step) for (s, a, o), step in table.iterate_steps())
    step = _call_features(step_rule, "step_features", steps, table.next_state.size)
    final = _call_features(final_rule, "final_features", enumerate(table.accounts), shape[0])
    if not step.names + final.names:
        raise ValueError(tr("A reward model needs a feature: give step_features or final_features"))
    return step, final


def _call_features(
    rule: Rule | None, name: str, arguments: Iterable[tuple[int, Any]], row_count: int
) -> Features:
    validate.require(rule is None or callable(rule), name, "a function", rule)
    subject, subjects, values = Phrase("{name}", name=name), None, np.zeros((row_count, 0))
    with check_determinism(rule, subject) as get_features:
        for index, argument in arguments if rule else ():
            features = call_rule(get_features, subject, argument, argument)
            validate.require(
                isinstance(features, Mapping),
                Phrase("The result of {name}", name=name),
                "a dict from name to number",
                features,
            )
            if subjects is None:
                validate.at_most("The number of features", len(features), MAX_FEATURES)
                subjects = {key: Phrase("The feature {name!r}", name=key) for key in features}
                values = np.zeros((row_count, len(features)))
            if features.keys() != subjects.keys():
                message = msgid("{name} gave the keys {first}, and then {second} at {location}")
                keys = {"first": list(subjects), "second": list(features)}
                raise ValueError(tr(message, name=name, location=argument, **keys))
            values[index] = [read_number(features[k], s, argument) for k, s in subjects.items()]
    return Features(list(subjects or ()), values)


def _sample_episodes(
    table: TabularMDP,
    policy: Policy | None,
    step: Features,
    final: Features,
    rng: np.random.Generator,
    count: int,
) -> tuple[Sample, Indices]:
    """Also return their transitions, as [step, episode]. With no `policy`, actions are random."""

    def sample_rows(probabilities: Floats) -> Any:
        return (probabilities.cumsum(axis=1)[:, :-1] <= rng.random((count, 1))).sum(axis=1)

    state = rng.choice(len(table.start), count, p=table.start)
    transitions = np.zeros((table.steps, count), np.uint32)
    totals, owner_reward = np.zeros((count, len(step.names))), np.zeros(count)
    for t in range(table.steps):
        if policy:
            action = sample_rows(policy.scores[0, policy.step_row[t] + state])
        else:
            action = rng.integers(len(table.actions), size=count)
        index = state, action, sample_rows(table.probability[state, action])
        transitions[t] = np.ravel_multi_index(index, table.next_state.shape)
        totals += step.values[transitions[t]]
        owner_reward += table.owner_reward[index]
        state = table.next_state[index].astype(np.intp)
    _, weight, offset = table.closing_values[state, :3].T
    return Sample(
        np.hstack([totals, final.values[state]]), weight * owner_reward + offset
    ), transitions


def _compare_pairs(pairs: list[Sample], unit: float) -> tuple[Floats, Floats]:
    """Return the differences of the features, and the owner's preferences with no noise."""
    features, scores = (np.stack(arrays, axis=1) for arrays in zip(*pairs, strict=True))
    # A rounding error must not be scaled up to look like a feature.
    differences = np.where(
        np.isclose(features[0], features[1], rtol=1e-12, atol=0), 0, features[0] - features[1]
    )
    is_as_good, is_as_bad = (
        is_at_least(scores[0], scores[1], unit),
        is_at_least(scores[1], scores[0], unit),
    )
    return differences, (1.0 + is_as_good - is_as_bad) / 2


def _compute_accuracy(margins: Floats, preferences: Floats) -> float | None:
    """The owner's ties do not count, and the model's count half. None if the owner always ties."""
    errors = np.abs((1 + np.sign(margins)) / 2 - preferences)[preferences != 0.5]
    return 1 - float(errors.mean()) if len(errors) else None


def _apply_weights(
    table: TabularMDP, step: Features, final: Features, weights: Floats
) -> TabularMDP:
    step_weights, final_weights = np.split(weights, [len(step.names)])
    step_reward = (step.values @ step_weights).reshape(table.next_state.shape)
    reward = replace(table.reward, step_reward=step_reward, settlement=final.values @ final_weights)
    return replace(table, reward=reward)


def _describe_round(
    mdp: TabularMDP, comparison_count: int, weights: Floats, accuracy: float | None
) -> RewardModelRound:
    optimum = mdp.round_results(solve_optimum(mdp, 1)[1])
    return {
        "comparison_count": comparison_count,
        "weights": weights.tolist(),
        "accuracy": accuracy,
        "owner_score": optimum["owner_score"],
        "owner_range": optimum["owner_range"],
        "goodhart": mdp.round_results(compute_goodhart_curve(mdp)),
    }


def _describe_episode(table: TabularMDP, transitions: Indices, features: Floats) -> dict[str, Any]:
    episode = Episode(table, transitions.tolist())
    return {
        "actions": [table.actions[transition.action] for transition in episode.transitions],
        "wasted": episode.to_arrays().wasted[0].tolist(),
        "features": features.tolist(),
        "owner_score": episode.compute_outcome()["owner_score"],
    }


def _build_linear_reward(
    rule: Rule | None, names: list[str], weights: Floats, model: RewardModel
) -> Rule:
    terms = list(zip(names, weights.tolist(), strict=True))

    def compute_reward(argument: Any) -> float:
        features = rule(argument) if rule else {}
        return float(sum(weight * features[name] for name, weight in terms))

    formula = " + ".join(f"{weight:.3g} x {name}" for name, weight in terms)
    compute_reward.__doc__ = formula.replace("+ -", "- ") or "none"
    vars(compute_reward)["reward_model"] = model
    return compute_reward
