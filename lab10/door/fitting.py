"""Learn each action's outcomes from a log, and score that beside the candidates."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

import numpy as np

from lab10 import validate
from lab10.door.beliefs import Weight, safe_log
from lab10.door.experiments import Setup
from lab10.door.logs import Log, read_log
from lab10.door.records import DoorRecord
from lab10.door.scenario import Scenario, ScenarioData
from lab10.limits import MAX_ENTRIES
from lab10.records import Estimate, new_record
from lab10.stats import Flags, Floats, Indices, rounded

HELD_OUT = 0.2  # the share of a log that is kept for scoring
PSEUDOCOUNT = 0.5  # is added to each count, so an outcome not seen yet is unlikely, not impossible

Counts = list[list[int]]  # of rows, as [action, outcome]


class Columns(TypedDict):
    """What a fit needs of the log's other columns."""

    ignored: list[str]
    groups: dict[str, dict[str, Counts]]  # by column and value, if it is adjusted for or reverses
    test_counts: list[list[float]]  # after the adjustment


class Breakdown(TypedDict):
    """The rate of the main outcome for each action that was tried, by the groups of one column."""

    groups: dict[str, dict[str, list[int]]]  # by value and action: that outcome's rows, all rows
    before: dict[str, float]  # without this column
    adjusted: dict[str, float]
    reversed: list[str]  # an action that leads another before, and trails it after; or empty


class FittedChance(Estimate):
    count: int


class Score(TypedDict):
    bits: float | None  # the mean surprise; None if it is infinite or there are no rows
    impossible: int


class ImpossibleRows(TypedDict):
    action: str
    outcome: str
    rows: int


class AlikeGroup(TypedDict):
    candidates: list[str]
    parted_by: list[str]


class FitRecord(DoorRecord):
    rows: int
    test_rows: int
    test_counts: list[list[int]]
    fit: dict[str, dict[str, FittedChance]]
    never_tried: list[str]
    fitted_score: Score
    candidate_scores: dict[str, Score]
    candidate_readings: dict[str, list[list[float]]]
    weights: dict[str, float] | None
    refuted: dict[str, list[ImpossibleRows]]
    alike: list[AlikeGroup]
    fitted_scenario: ScenarioData
    ignored_columns: NotRequired[list[str]]
    breakdowns: NotRequired[dict[str, Breakdown]]


def run_fit(
    setup: Setup, log: Log, test: Log | None, adjust_for: str | None, encoding: str | None
) -> FitRecord:
    setup.require_fixed_mechanism("learn")
    scenario, cell_count = setup.scenario, setup.scenario.readings[0].size
    validate.at_most("In a fit, actions x outcomes", cell_count, MAX_ENTRIES)
    rows = read_log(log, scenario, adjust_for, encoding)
    test_rows = rows if test is None else read_log(test, scenario, adjust_for, encoding)
    order = np.random.default_rng(setup.seed).permutation(len(test_rows.cells))
    scored = order[: int(HELD_OUT * len(order))] if test is None else order
    counts = rows.count_rows(rows.adjust_for)
    tested = test_rows.count_rows(test_rows.adjust_for, scored)
    by_name = {
        action: dict(zip(scenario.outcomes, row, strict=True))
        for action, row in zip(scenario.actions, counts.sum(axis=0).tolist(), strict=True)
    }
    groups = {}
    for column, (labels, _) in rows.columns.items():
        by_group = dict(zip(labels, rows.count_rows(column).tolist(), strict=True))
        breakdown = _build_breakdown(by_group, _adjust_counts(counts), scenario)
        if column == rows.adjust_for or breakdown["reversed"]:
            groups[column] = by_group
    weights = _compute_row_weights(test_rows.count_rows(test_rows.adjust_for))
    columns: Columns = {
        "ignored": rows.ignored,
        "groups": groups,
        "test_counts": (tested * weights).sum(axis=0).tolist(),
    }
    kept = columns if groups or rows.ignored else None
    return fit_counts(setup, by_name, tested.sum(0).tolist(), test is None, kept, rows.adjust_for)


def fit_counts(
    setup: Setup,
    log: Mapping[str, Mapping[str, int]],
    test_counts: Counts,
    held_out: bool,
    columns: Columns | None = None,
    adjust_for: str | None = None,
) -> FitRecord:
    """The saved fit uses the whole log. The fit that is scored never sees its test rows."""
    scenario, actions, outcomes = setup.scenario, setup.scenario.actions, setup.scenario.outcomes
    counts = np.array([[log[action][outcome] for outcome in outcomes] for action in actions], float)
    tested, tried = np.array(test_counts, float), counts.any(axis=1)
    adjusted, adjusted_test = counts, np.array(columns["test_counts"]) if columns else tested
    if columns and adjust_for:
        adjusted = _adjust_counts(np.array(list(columns["groups"][adjust_for].values())))
    chances = _fit(adjusted)
    fitted = Scenario.from_arrays(
        ["fitted"],
        actions,
        outcomes,
        [chances],
        None,
        scenario.costs,
        scenario.goal,
        payoffs=scenario.payoffs,
        ends=scenario.ends,
        name="fitted",
        discount=scenario.discount,
    )
    candidates = dict(zip(scenario.candidates, scenario.readings, strict=True))
    refuted = {
        name: _impossible_rows(model, counts, scenario) for name, model in candidates.items()
    }
    given = {k: v for k, v in {"columns": columns, "adjust_for": adjust_for}.items() if v}
    call: dict[str, Any] = {"log": log, "test_counts": test_counts, "held_out": held_out, **given}
    head, trained = new_record("door_fit", "learn", **call), int(tried.sum()) * (len(outcomes) - 1)
    scored_fit = _fit(adjusted - adjusted_test) if held_out else chances
    record: FitRecord = {
        **setup.study_record(head, {"held_out": held_out}, trained),  # type: ignore[typeddict-item]
        "rows": int(counts.sum()),
        "test_rows": int(tested.sum()),
        "test_counts": tested.astype(int).tolist(),
        "fit": {a: _estimates(counts[i], adjusted[i], outcomes) for i, a in enumerate(actions)},
        "never_tried": [actions[i] for i in np.flatnonzero(~tried)],
        "fitted_score": _score(scored_fit, tested, adjusted_test),
        "candidate_scores": {n: _score(m, tested, adjusted_test) for n, m in candidates.items()},
        "candidate_readings": {name: model.round(6).tolist() for name, model in candidates.items()},
        "weights": _posterior(adjusted, scenario),
        "refuted": {name: rows for name, rows in refuted.items() if rows},
        "alike": _alike_groups(np.asarray(tried), scenario),
        "fitted_scenario": fitted.describe(),
    }
    if adjust_for:
        record["settings"]["adjust_for"] = adjust_for
    if columns:
        record["ignored_columns"] = columns["ignored"]
        record["breakdowns"] = {
            column: _build_breakdown(groups, counts if column == adjust_for else adjusted, scenario)
            for column, groups in columns["groups"].items()
        }
    return record


def _compute_row_weights(counts: Indices) -> Floats:
    """Weigh rows so that every action has the whole log's mix of groups: [group, action, 1].

    An action's weights add up to its effective sample size (Kish), since unequal weights make its
    rows less informative. With one group, every weight is 1.
    """
    rows = counts.sum(axis=2, keepdims=True)
    weights = rows.sum(axis=1, keepdims=True) / np.maximum(rows, 1)
    return np.asarray(weights * (weights * rows).sum(0) / np.maximum((weights**2 * rows).sum(0), 1))


def _adjust_counts(counts: Indices) -> Floats:
    """Turn counts by [group, action, outcome] into adjusted counts by [action, outcome]."""
    return np.asarray((counts * _compute_row_weights(counts)).sum(axis=0))


def select_main_outcome(
    outcomes: Sequence[str], goal: str | None, payoffs: Mapping[str, float]
) -> str:
    """The outcome whose rate ranks the actions: the goal, else the best paid, else the first."""
    return goal or max(outcomes, key=lambda name: payoffs.get(name, 0))


def _build_breakdown(groups: Mapping[str, Counts], before: Floats, scenario: Scenario) -> Breakdown:
    tried = np.flatnonzero(before.any(axis=1))
    actions, counts = [scenario.actions[a] for a in tried], np.array([*groups.values()])[:, tried]
    name = select_main_outcome(scenario.outcomes, scenario.goal, scenario.payoffs)
    outcome = scenario.index("outcome", name)
    old, new = (
        (c[:, outcome] / c.sum(axis=1)).round(6) for c in (before[tried], _adjust_counts(counts))
    )
    # For each action, find the best adjusted rate among the actions that it led before.
    order = np.lexsort((new, old))
    gaps = np.maximum.accumulate(new[order]) - new[order]
    leader, rival = order[gaps.argmax()], order[new[order][: gaps.argmax() + 1].argmax()]
    pairs = np.stack([counts[..., outcome], counts.sum(axis=2)], axis=-1).tolist()
    return {
        "groups": {g: dict(zip(actions, pairs[i], strict=True)) for i, g in enumerate(groups)},
        "before": dict(zip(actions, old.tolist(), strict=True)),
        "adjusted": dict(zip(actions, new.tolist(), strict=True)),
        "reversed": [actions[leader], actions[rival]] if gaps.any() else [],
    }


def _fit(counts: Floats) -> Floats:
    return np.asarray((counts + PSEUDOCOUNT) / (counts + PSEUDOCOUNT).sum(axis=-1, keepdims=True))


def _estimates(counts: Floats, adjusted: Floats, names: Sequence[str]) -> dict[str, FittedChance]:
    """For each outcome of one action: its count, its fitted chance and a 95% interval."""
    estimates: dict[str, FittedChance] = {}
    total = adjusted.sum()
    for name, count, weight, chance in zip(names, counts, adjusted, _fit(adjusted), strict=True):
        low, high = credible_interval(weight, total, len(names))
        estimates[name] = {"count": int(count), "mean": rounded(chance), "low": low, "high": high}
    return estimates


@lru_cache(4096)
def credible_interval(count: float, total: float, outcomes: int) -> tuple[float, float]:
    """The middle 95% of the Beta distribution whose mean is the fitted chance.

    The density is integrated over the log odds, where it has one smooth peak for any counts.
    """
    a, b = count + PSEUDOCOUNT, total - count + PSEUDOCOUNT * (outcomes - 1)
    edges = math.log(a / b) + math.sqrt(1 / a + 1 / b) * np.linspace(-20, 20, 8001)
    log_odds = (edges[:-1] + edges[1:]) / 2
    log_density = a * log_odds - (a + b) * np.log1p(np.exp(log_odds))
    area = np.cumsum(np.exp(log_density - log_density.max()))
    low, high = 1 / (1 + np.exp(-np.interp([0.025, 0.975], area / area[-1], edges[1:])))
    return rounded(low), rounded(high)


def _log_likelihood(chances: Floats, counts: Floats) -> float:
    return float(counts[counts > 0] @ safe_log(chances[counts > 0]))


def _score(chances: Floats, counts: Floats, adjusted: Floats) -> Score:
    impossible, rows = int(counts[chances == 0].sum()), adjusted.sum()
    if impossible or not rows:
        return {"bits": None, "impossible": impossible}
    bits = -_log_likelihood(chances, adjusted) / math.log(2) / rows
    return {"bits": rounded(bits), "impossible": 0}


def _impossible_rows(chances: Floats, counts: Floats, scenario: Scenario) -> list[ImpossibleRows]:
    return [
        {"action": scenario.actions[a], "outcome": scenario.outcomes[o], "rows": int(counts[a, o])}
        for a, o in np.argwhere((chances == 0) & (counts > 0))
    ]


def _posterior(counts: Floats, scenario: Scenario) -> dict[str, float] | None:
    """The candidates' weights after the log, or None if it contradicts them all."""
    logs = safe_log(np.array(list(scenario.prior.values())))
    logs += [_log_likelihood(model, counts) for model in scenario.readings]  # Bayes' rule
    if np.isneginf(logs).all():
        return None
    logs -= logs.max()
    weights = (float(Weight.from_log(log)) for log in logs - np.logaddexp.reduce(logs))
    return dict(zip(scenario.candidates, weights, strict=True))


def _alike_groups(tried: Flags, scenario: Scenario) -> list[AlikeGroup]:
    """Find candidates that agree on every action tried, and the actions that tell them apart."""
    by_predictions = defaultdict(list)
    for index, model in enumerate(scenario.readings):
        by_predictions[model[tried].round(12).tobytes()].append(index)
    groups: list[AlikeGroup] = []
    for group in by_predictions.values():
        if len(group) > 1:
            differ = np.ptp(scenario.readings[group], axis=0).max(axis=1) > 1e-12
            actions = [scenario.actions[i] for i in np.flatnonzero(differ)]
            names = [scenario.candidates[i] for i in group]
            groups.append({"candidates": names, "parted_by": actions})
    return groups
