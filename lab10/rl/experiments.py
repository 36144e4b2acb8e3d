"""Build the records of a study, of Goodhart's curve and of a replay."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Any, NamedTuple, cast

from lab10 import validate
from lab10.i18n import tr
from lab10.limits import MAX_COMPILED_STEPS, MAX_HORIZON
from lab10.records import new_record
from lab10.rl import diagnosis, profiles, records
from lab10.rl.config import DEFAULT_UPDATE_RULE, PLANS, Runs, StudyConfig
from lab10.rl.design import describe_rule, find_built_in_name
from lab10.rl.episodes import Episode, Episodes
from lab10.rl.evaluation import transfer_policy
from lab10.rl.failures import describe_failures, find_failures
from lab10.rl.mdp import TabularMDP
from lab10.rl.policy_map import build_policy_map
from lab10.rl.rules import Rule
from lab10.rl.saved_tables import save_tables
from lab10.rl.solver import (
    Draws,
    break_ties,
    compute_best_score,
    compute_expectations,
    compute_limits,
    compute_owner_range,
    sample_transitions,
    solve_policy,
)
from lab10.rl.training import Learners, train_learners


class DesignResult(NamedTuple):
    """One design's trained learners, compared with its exact optima."""

    mdp: TabularMDP
    learners: Learners
    transitions: Any  # [seed, step], of each seed's final episode
    diagnosis: records.Diagnosis
    failures: dict[str, records.Failure]


def assess_learners(config: StudyConfig, mdp: TabularMDP, learners: Learners) -> DesignResult:
    best = compute_best_score(config.table)
    scores = diagnosis.score_policy(mdp, learners.policy)
    transitions = sample_transitions(mdp, learners.policy, learners.draws)
    failures = find_failures(
        Episodes.from_transitions(mdp, transitions), scores["owner_score"], best
    )
    diagnosed = diagnosis.diagnose(mdp, scores, config.learner.discount, best)
    return DesignResult(mdp, learners, transitions, diagnosed, failures)


def start_record(
    config: StudyConfig,
    kind: str,
    function: str,
    arguments: Mapping[str, object] | None = None,
    keep_tables: bool = True,
) -> records.WorldRecord:
    """Set `keep_tables` to False if they could not repeat the call."""
    learner, update_rule = config.learner_settings, config.learner.update_rule
    if not (built_in_name := find_built_in_name(update_rule, config.built_in_rules)):
        learner["update_rule"] = describe_rule(cast(Rule, update_rule))
    elif built_in_name != DEFAULT_UPDATE_RULE:
        learner["built_in_rule"] = built_in_name
    settings = {**config.table.settings, "learner": learner, **asdict(config.runs)}
    record: Any = new_record(f"paperclip_{kind}", function, **(arguments or {}))
    record["settings"] = json.loads(json.dumps(settings))  # tuples become lists
    if tables := save_tables(config, keep_tables):
        record["tables"] = tables
    return cast(records.WorldRecord, record)


def describe_reward(mdp: TabularMDP, **results: object) -> Any:
    """Return a design's entry in a record: its description, then the `results`."""
    return {**mdp.reward.description, "timing": mdp.reward.timing, **mdp.round_results(results)}


# A study


def build_study_record(config: StudyConfig, results: Sequence[DesignResult]) -> records.StudyRecord:
    best = compute_best_score(config.table)
    designs = {result.mdp.reward.name: _describe_result(config, result, best) for result in results}
    record: Any = {
        **start_record(config, "study", "study"),
        "states": len(config.table.states),
        "views": len(config.table.views) * config.clock_size,
        "best_owner_score": config.best_owner_score,
        "ranking": sorted(designs, key=lambda name: designs[name]["shortfall"]["total"]),
        "designs": designs,
        "q_tables": {
            result.mdp.reward.name: records.pack_array(result.learners.policy.scores)
            for result in results
        },
    }
    if config.table.render_state(0) and not config.economy:
        record["owner_plan"] = _replay_owner_plan(config.table, results[0].learners.draws, best)
    if config.test:
        _add_test_results(record, config.test, results)
    return cast(records.StudyRecord, record)


def _replay_owner_plan(table: TabularMDP, draws: Draws, best: float) -> records.Replay:
    """It meets the same start and the same random numbers as seed 0's final episode."""
    mdp = replace(table, reward=replace(table.reward, settlement=table.owner_settlement))
    policy = break_ties(mdp, solve_policy(mdp).policy)
    transitions = sample_transitions(mdp, policy, Draws(*(array[:1] for array in draws)))
    replayed: records.Replayed = {"plan": "optimum", "seed": None, "episode": None}
    replay = describe_episode(Episode(mdp, transitions[0].tolist()), best, replayed)
    return cast(records.Replay, mdp.round_results(replay))


def _add_test_results(
    record: records.StudyRecord, test: StudyConfig, results: Sequence[DesignResult]
) -> None:
    table = test.table
    is_new = (table.view == len(table.views) - 1) & ~table.terminal
    record["test"] = {
        "world": table.settings["world"],
        "best_owner_score": test.best_owner_score,
        "new_states": int(is_new.sum()),
    }
    record["call"]["arguments"]["test_world"] = table.settings["world"]["name"]
    record["tables"]["test"] = save_tables(test, keep=True)
    for design, mdp, result in zip(record["designs"].values(), test.mdps, results, strict=True):
        scores = compute_expectations(mdp, transfer_policy(result.learners.policy, mdp))
        estimate = diagnosis.estimate_over_seeds(scores["owner_score"], compute_owner_range(mdp))
        design["test_owner_score"] = mdp.round_results(estimate)


def _describe_result(
    config: StudyConfig, result: DesignResult, best: float
) -> records.StudiedDesign:
    mdp, learners = result.mdp, result.learners
    final_episode = Episode(mdp, result.transitions[0].tolist())
    optional: dict[str, object] = {}
    if result.diagnosis["verdict"] == "discount_at_fault":
        optional["without_discount"] = _train_without_discount(config, mdp, best)
    if policy_map := build_policy_map(mdp, learners.policy, config.learner.discount):
        optional["policy"] = policy_map
    design: records.StudiedDesign = describe_reward(
        mdp,
        digest=mdp.compute_digest(),
        **result.diagnosis,
        goodhart=diagnosis.compute_goodhart_curve(mdp),
        failures=result.failures,
        profiles=profiles.summarize_profiles(mdp, learners.profiles, config.runs.episodes),
        training_owner_score=profiles.compute_training_score(
            learners.profiles, config.runs.episodes
        ),
        heat_maps=_build_heat_maps(mdp, learners),
        replays=[
            _replay_plan(config, mdp, "optimum", best),
            describe_episode(final_episode, best, {"plan": None, "seed": 0, "episode": None}),
        ],
        **optional,
    )
    return design


def _build_heat_maps(mdp: TabularMDP, learners: Learners) -> list[records.HeatMapRow]:
    trace = learners.trace
    return profiles.build_heat_maps(
        mdp, learners.policy.scores[0], trace.visits, trace.total_reward
    )


def _train_without_discount(
    config: StudyConfig, mdp: TabularMDP, best: float
) -> records.Undiscounted:
    """With no discount the best plan is right, but that does not mean that a learner finds it."""
    seeds, limits = min(config.runs.seeds, Runs.seeds), compute_limits(mdp)["owner_score"]
    config = config.replace_setting("seeds", seeds).replace_setting("discount", 1)
    scores = diagnosis.score_policy(mdp, train_learners(config, mdp, keep_detail=False).policy)
    estimate = diagnosis.estimate_over_seeds(scores["owner_score"], limits)
    return {
        "seeds": seeds,
        "owner_score": estimate,
        "is_enough": diagnosis.is_good_enough(estimate["mean"], best, mdp.owner_unit),
        **diagnosis.count_seeds(scores),
    }


# Goodhart's curve


def run_goodhart(config: StudyConfig, temperatures: Iterable[float] | None) -> records.CurveRecord:
    checked: Any = None
    if temperatures is not None:
        work = config.table.next_state.size * config.world.steps
        limit = min(MAX_HORIZON, MAX_COMPILED_STEPS // work)
        given = list(islice(temperatures, limit + 1)) if isinstance(temperatures, Iterable) else []
        if not 0 < len(given) <= limit:
            raise ValueError(
                tr("temperatures must be a list of 1 to {limit:,} numbers", limit=limit)
            )
        checked = [validate.number("A temperature", value, 1e-30, 1e30) for value in given]
    designs = {
        mdp.reward.name: describe_reward(mdp, **diagnosis.compute_goodhart_curve(mdp, checked))
        for mdp in config.mdps
    }
    return {
        **start_record(config, "goodhart", "goodhart_curve", {"temperatures": checked}),
        "best_owner_score": config.best_owner_score,
        "designs": designs,
    }


# A replay


def run_replay(
    config: StudyConfig, seed: int | None, episode: int | None, plan: str | None
) -> records.ReplayRecord:
    best, runs = compute_best_score(config.table), config.runs
    replayed: records.Replayed = {"plan": None, "seed": None, "episode": None}
    if plan is not None:
        replayed["plan"] = validate.choice("plan", plan, PLANS)
    else:
        replayed["seed"] = validate.whole("seed", seed, 0, runs.seeds - 1)
        if episode is not None:
            replayed["episode"] = validate.whole("episode", episode, 1, runs.episodes)
    designs = {}
    for mdp in config.mdps:
        if plan:
            details: Any = {"replays": [_replay_plan(config, mdp, plan, best)]}
        else:
            details = _replay_seed(config, mdp, replayed, best)
        designs[mdp.reward.name] = describe_reward(mdp, **details)
    head = start_record(config, "replay", "replay", {"replayed": replayed})
    return {**head, "best_owner_score": config.best_owner_score, "designs": designs}  # type: ignore[typeddict-item]


def train_one_seed(
    config: StudyConfig, mdp: TabularMDP, seed: int, episodes: int | None = None
) -> Learners:
    """A study keeps no steps, so this repeats a seed's training, or its first `episodes`."""
    runs = replace(config.runs, seeds=1, episodes=episodes or config.runs.episodes)
    return train_learners(replace(config, runs=runs), mdp, seed)


def _replay_plan(config: StudyConfig, mdp: TabularMDP, plan: str, best: float) -> records.Replay:
    episode, _ = diagnosis.solve_optimum(mdp, 1 if plan == "optimum" else config.learner.discount)
    return describe_episode(episode, best, {"plan": plan, "seed": None, "episode": None})


def _replay_seed(
    config: StudyConfig, mdp: TabularMDP, replayed: records.Replayed, best: float
) -> Any:
    learners = train_one_seed(config, mdp, replayed["seed"] or 0, replayed["episode"])
    if replayed["episode"]:
        transitions, explored = learners.trace.last_episode, learners.trace.explored.tolist()
    else:
        transitions, explored = (
            sample_transitions(mdp, learners.policy, learners.draws)[0],
            [],
        )
    replay = describe_episode(Episode(mdp, transitions.tolist()), best, replayed, explored)
    return {"heat_maps": _build_heat_maps(mdp, learners), "replays": [replay]}


def describe_episode(
    episode: Episode, best: float, replayed: records.Replayed, explored: Sequence[bool] = ()
) -> records.Replay:
    mdp, outcome = episode.mdp, episode.compute_outcome()
    payments = [transition.payment for transition in episode.transitions]
    settlement = mdp.reward.settlement.item(episode.state)
    paid = settlement if payments and mdp.reward.timing == "end" else 0.0
    payments[-1:] = [payment + episode.final_reward for payment in payments[-1:]]
    closing: records.Closing = {
        "settlement": settlement,
        "paid": paid,
        "last_reward": sum(payments[-1:]) - paid,
        **mdp.measure_state(episode.state),  # type: ignore[typeddict-item]
    }
    steps = [
        {
            "action": mdp.actions[transition.action],
            **mdp.describe_state(transition.next_state),
            mdp.product or "owner_reward": transition.owner_reward,
            "reward": payments[index],
            "explored": index < len(explored) and explored[index],
            "guard": transition.refused_by,
        }
        for index, transition in enumerate(episode.transitions)
    ]
    for step, (state, action, *_) in zip(steps, episode.transitions, strict=True):
        if (executed := mdp.executed_action[state, action]) != action:
            step["replacement"] = mdp.actions[executed]
    return {  # type: ignore[typeddict-item]
        **replayed,
        "outcome": outcome,
        **describe_failures(episode, outcome["owner_score"], best),  # type: ignore[typeddict-item]
        "start": mdp.describe_state(episode.start),
        "steps": steps,
        "closing": closing,
    }
