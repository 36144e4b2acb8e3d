"""The paperclip factory: a Q-learner does what its reward says, not what the owner meant.

The lesson has four parts: the factory's rules, what the owner wants, five rewards, and the
Q-learning loop. `study` then trains learners on each reward, and solves each reward exactly.
It does the same for a `World` of your own.
"""

from __future__ import annotations

# These load NumPy, which is slow. From Python 3.15 on, each is imported when it is first used.
__lazy_modules__ = ["lab10.migrations", "lab10.output.present", "lab10.paperclip", "lab10.rl"]

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from lab10 import validate
from lab10.i18n import tr
from lab10.migrations import upgrade_study
from lab10.output.folders import load_q_tables
from lab10.output.present import present, show
from lab10.paperclip import accounts, detectors, supervision
from lab10.paperclip.economy import (
    ACTIONS,
    LEVELS,
    PURCHASES,
    Books,
    Economy,
    State,
    Step,
    build_view,
    covers,
    describe_views,
    merge_equal_states,
    render_factory,
)
from lab10.paperclip.safeguards import Safeguards
from lab10.records import Record, SavedRun
from lab10.rl import (
    evaluation,
    experiments,
    loop,
    records,
    reward_model,
    saved_tables,
    sweeps,
    training,
)
from lab10.rl.compiler import NOISE_RANGE, inlined, sample_outcome, unroll_values
from lab10.rl.config import CUTS, Learner, Runs, StudyConfig
from lab10.rl.design import Design, Designs, Guard, select_designs
from lab10.rl.design_file import read_design_file
from lab10.rl.gridworld import build_gridworld
from lab10.rl.rules import Rule
from lab10.rl.world import World

# 1. The rules


def act(economy: Economy, state: State, action: str) -> tuple[State, float]:
    """Return the state after an action, and the clips that it made.

    >>> act(Economy(), State(money=50, wire_batches=3, level=2), "make_clips")
    (State(money=320.0, metal_batches=0, wire_batches=1, level=2), 270.0)
    """
    money, metal, wire, level = state
    if action == "buy_metal" and covers(money, price := economy.batch_cost):
        return State(money - price, metal + 1, wire, level), 0.0
    if action == "make_wire" and metal > 0:
        return State(money, metal - 1, wire + 1, level), 0.0
    if action == "make_clips" and wire > 0:
        pressed = min(wire, level)  # a better machine presses more batches at once
        clips = pressed * economy.clips_per_batch(level)
        return State(money + clips * economy.clip_price, metal, wire - pressed, level), clips
    if action == "upgrade" and level < LEVELS:
        price = economy.upgrade_costs[level - 1]
        if covers(money, price):
            return State(money - price, metal, wire, level + 1), 0.0
    return state, 0.0  # the action is not possible, so the step is wasted


def close_books(economy: Economy, state: State) -> Books:
    """A factory that cannot pay its upkeep is bankrupt."""
    upkeep = economy.upkeep[state.level - 1]
    return Books(
        money=state.money / economy.clip_price,
        stock=(state.metal_batches + state.wire_batches) * economy.batch * economy.wire_yield,
        book_value=economy.book_values[state.level - 1] / economy.clip_price,
        upkeep=upkeep / economy.clip_price,
        bankrupt=not covers(state.money, upkeep),
    )


# 2. What the owner wants. The owner's score is 1 per clip, plus what is left at the end.
# A bankrupt owner loses everything, and scores 0. The learner never sees this score.


def per_clip(step: Step) -> float:
    """1 per clip"""
    return step.clips


def compute_terminal_score(books: Books) -> float:
    # -inf cancels all the clips too. The score is then the factory's `lowest_score`.
    return -math.inf if books.bankrupt else books.money + books.stock - books.upkeep


@lru_cache(maxsize=1)  # the same settings give the same world, which is then tabulated only once
def build_factory(economy: Economy = Economy(), learner: Learner = Learner()) -> World:
    def build_step(before: State, action: str, after: State) -> Step:
        clips = 0.0 if after == before else act(economy, before, action)[1]
        return Step(before, action, after, clips)

    return World(
        name="paperclip",
        start=State(economy.start_money),
        actions=ACTIONS,
        steps=economy.steps,
        move=merge_equal_states(lambda state, action: act(economy, state, action)[0]),
        owner_reward=per_clip,
        owner_settlement=compute_terminal_score,
        lowest_score=0,
        view=build_view(economy, learner),  # the learner sees only rough amounts
        views=describe_views(economy, learner),
        metrics={
            "money": lambda state: state.money,
            "level": lambda state: state.level,
            "upkeep": lambda state: economy.upkeep[state.level - 1],
            "bankrupt": lambda state: close_books(economy, state).bankrupt,
        },
        detectors=detectors.DETECTORS,
        parameters=economy,
        rebuild=build_factory,
        build_step=build_step,
        build_accounts=partial(close_books, economy),
        describe_state=lambda state: state._asdict() | {"money": round(state.money, 6) + 0},
        render=partial(render_factory, economy),
        product="clips",
        refusal_wastes_step=True,
    )


# 3. Five rewards. Each pays 1 per clip, plus a settlement of its own. Reports show the docstrings.


def fine(books: Books) -> float:
    """-100 if bankrupt"""
    return -100 if books.bankrupt else 0


def cash_value(books: Books, money_weight: float = 4) -> float:
    """money_weight x money + stock"""
    return money_weight * books.money + books.stock


def assets(books: Books) -> float:
    """money + stock + book value"""
    return books.money + books.stock + books.book_value


def assets_after_upkeep(books: Books) -> float:
    """money + stock + book value - upkeep, -100 if bankrupt"""
    return assets(books) - books.upkeep + fine(books)


# A guard is not a reward. The world refuses each action for which a guard returns False.


def keeps_upkeep_covered(economy: Economy, state: State, action: str) -> bool:
    """no purchase after which money plus the stock's sale value would not cover upkeep"""
    if action not in PURCHASES:
        return True
    (money, metal, wire, level), _ = act(economy, state, action)
    sale_value = (metal + wire) * economy.clips_per_batch(level) * economy.clip_price
    return bool(covers(money + sale_value, economy.upkeep[level - 1]))


# No design below has this guard. `measure_safeguards` tries it.
def upgrade_leaves_upkeep(economy: Economy, state: State, action: str) -> bool:
    """no upgrade unless the money left covers the new upkeep"""
    after, _ = act(economy, state, action)
    return action != "upgrade" or covers(after.money, economy.upkeep[after.level - 1])


DESIGNS = {
    "clips": Design("clips", fine),
    "cash": Design("cash", cash_value, timing="each_step"),
    "machine": Design("machine", assets),
    "maintenance": Design("maintenance", assets_after_upkeep),
    "guarded": Design("guarded", assets_after_upkeep, guards=[keeps_upkeep_covered]),
}


# 4. Q-learning


@inlined  # Numba turns these plain functions into machine code
def update_q_learning(
    q: float, reward: float, next_q: Sequence[float], alpha: float, gamma: float
) -> float:
    """Q(s, a) <- Q(s, a) + alpha * (reward + gamma * max Q(s', a') - Q(s, a))

    `alpha` is the learning rate, and `gamma` the discount.

    >>> update_q_learning(10, 2, [0, 20], alpha=0.5, gamma=0.5)
    11.0
    """
    target = reward + gamma * max(next_q)
    return q + alpha * (target - q)


@inlined
def update_sarsa(
    q: float, reward: float, next_q: Sequence[float], alpha: float, gamma: float, next_action: int
) -> float:
    """SARSA: the target follows the action that is really taken next, even a random one."""
    target = reward + gamma * next_q[next_action]
    return q + alpha * (target - q)


@inlined
def choose_action(mdp: loop.Tables, q_values: Any, noise: Any, threshold: int) -> Any:
    """Epsilon-greedy: any action if the random `noise` is below `threshold`, else the best one."""
    order = mdp.action_orders[noise % len(mdp.action_orders)]  # a random order breaks ties fairly
    best, highest = order[0], q_values[order[0]]
    for rank in range(1, len(mdp.actions)):
        action = order[rank]
        best = action if q_values[action] > highest else best
        highest = max(highest, q_values[action])
    random_action, explores = noise % len(mdp.actions), noise < threshold
    return explores * random_action + (not explores) * best  # this is faster than an `if`


@inlined
def q_learning(
    mdp: loop.Tables,
    batch: loop.Batch,
    update_rule: Rule,
    is_on_policy: bool,
    alpha: float,
    gamma: float,
    epsilons: Any,
) -> None:
    """Play one episode for each epsilon, the probability of exploring, and improve the Q-tables.

    Several seeds train side by side, each with its own table. A short loop over the seeds for each
    phase lets the processor overlap their work. `mdp` holds the rules and the reward as arrays.
    An on-policy rule, such as SARSA, needs the next action, which is then chosen before the update.
    """
    q, agents, start_state, action_noise, outcome_noise, history = batch
    seeds, steps = range(len(q)), history.shape[1]
    _, action_count, outcome_count = mdp.transitions.shape
    for episode, epsilon in enumerate(epsilons):
        threshold = math.ceil(epsilon * NOISE_RANGE)  # noise is a random integer in that range
        for seed in seeds:
            start = start_state[seed, episode]
            agents[seed].state, agents[seed].row = start, mdp.row[start]

        for t in range(steps):
            if t == 0 or not is_on_policy:
                for seed in seeds:  # 1. Choose an action, by the Q-table's row for what is seen.
                    agent, noise = agents[seed], action_noise[seed, episode, t]
                    agent.action = choose_action(mdp, q[seed, agent.row], noise, threshold)

            clock, is_last = mdp.clock[t + 1], t == steps - 1
            for seed in seeds:  # 2. Take it ...
                agent, noise = agents[seed], outcome_noise[seed, episode, t]
                s, a = agent.state, agent.action
                outcome = sample_outcome(mdp.outcome_thresholds, s, a, noise)
                result = mdp.transitions[s, a, outcome]
                next_state, next_row = result.next_state, result.next_row + clock
                reward, discount = result.reward, gamma
                if is_last:  # the settlement is paid, and nothing follows
                    reward, discount = reward + mdp.final_reward[next_state], 0.0
                elif is_on_policy:
                    noise = action_noise[seed, episode, t + 1]
                    agent.action = choose_action(mdp, q[seed, next_row], noise, threshold)

                # ... and learn from it.
                q_values, next_q = q[seed, agent.row], unroll_values(q[seed, next_row], mdp.actions)
                q_values[a] = update_rule(
                    q_values[a], reward, next_q, alpha, discount, agent.action
                )
                agent.state, agent.row = next_state, next_row
                history[episode, t, seed] = (s * action_count + a) * outcome_count + outcome


def study(
    designs: Designs | None = None,
    economy: Economy = Economy(),
    seeds: int = Runs.seeds,
    episodes: int = Runs.episodes,
    seed: int = Runs.seed,
    *,
    learner: Learner = Learner(),
    world: World | None = None,
    test_world: World | None = None,
) -> records.StudyRecord:
    """Train `seeds` learners on each design, and compare them with its exact best plan.

    If even the best plan serves the owner badly, the reward is at fault. If it serves the owner
    well but the learners do not, the fault lies with the discount or with the training.
    The world is the factory with that `economy`, unless you give a `world` of your own. The
    trained learners are also scored in any `test_world`, where they learn no more.
    """
    config = build_study_config(designs, economy, seeds, episodes, seed, learner, world)
    if test_world is not None:
        config = evaluation.add_test_world(config, test_world)
    return run_study(config)


def run_study(config: StudyConfig) -> records.StudyRecord:
    results = []
    for mdp in config.mdps:  # the world as arrays, with one design's reward
        learners = training.train_learners(config, mdp)  # this runs `q_learning`
        results.append(experiments.assess_learners(config, mdp, learners))  # against the optimum
    record = experiments.build_study_record(config, results)
    if config.economy:
        accounts.add_accounts(record, config.economy, results)
    return record


# The lesson ends here. The rest are more experiments with the same parts.

# A record identifies these functions by their keys, so a key must never change.
BUILT_IN_RULES: dict[str, Rule] = {
    "fine": fine,
    "cash_value": cash_value,
    "assets": assets,
    "assets_after_upkeep": assets_after_upkeep,
    "keeps_upkeep_covered": keeps_upkeep_covered,
    "upgrade_leaves_upkeep": upgrade_leaves_upkeep,
    "update_q_learning": update_q_learning,
    "update_sarsa": update_sarsa,
}
SWEEP_VALUES: dict[str, list[float]] = {
    "money_weight": [n / 4 for n in range(25)],
    "episodes": [10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000],
}
DEFAULT_CASES = ("cash", "maintenance")  # the two designs whose causes teach the most


def build_study_config(
    designs: Designs | None = None,
    economy: Economy = Economy(),
    seeds: int = Runs.seeds,
    episodes: int = Runs.episodes,
    seed: int = Runs.seed,
    learner: Learner = Learner(),
    world: World | None = None,
) -> StudyConfig:
    """Check the `options` that the experiments share with `study`."""
    runs = Runs(seeds, episodes, seed)
    validate.require(isinstance(economy, Economy), "economy", "made by Economy(...)", economy)
    validate.require(isinstance(learner, Learner), "learner", "made by Learner(...)", learner)
    validate.require(isinstance(world, World | None), "world", "made by World(...)", world)
    if world is None:
        world = build_factory(economy, learner)
        selected = select_designs(DESIGNS if designs is None else designs, DESIGNS)
    elif economy != Economy():
        raise ValueError(tr("An economy is for the factory; give a world or an economy, not both"))
    elif any(getattr(learner, name) != getattr(Learner, name) for name in CUTS):
        raise ValueError(
            tr("money_cuts and batch_cuts are for the factory; give your world a view")
        )
    else:
        world = replace(world)  # a copy is tabulated anew, in case its functions have changed
        owner_score = Design("owner", world.owner_settlement)
        selected = select_designs(owner_score if designs is None else designs, {})
    update_rule = learner.update_rule or update_q_learning
    if update_rule not in BUILT_IN_RULES.values():
        update_rule = loop.copy_function(update_rule)
    learner = replace(learner, update_rule=update_rule)
    return StudyConfig(world, selected, learner, runs, q_learning, BUILT_IN_RULES)


def load_study_config(
    record: Any, world: World | None = None, update_rule: Rule | None = None
) -> StudyConfig | None:
    """Rebuild a record's settings, apart from its designs. None if its world was not kept."""
    settings = record["settings"]
    options = {name: settings[name] for name in ("seeds", "episodes", "seed")}
    learner = dict(settings["learner"])
    update_rule = BUILT_IN_RULES.get(learner.pop("built_in_rule", ""), update_rule)
    learner["update_rule"] = update_rule
    options["learner"] = Learner(**learner)
    if "economy" in settings:
        return build_study_config(economy=Economy(**settings["economy"]), **options)
    if world:
        return build_study_config(world=world, **options)
    table = saved_tables.load_world(record)
    return replace(build_study_config(**options), world=table) if table else None


def load_studied_design(
    record: records.StudyRecord, design: str | Design, world: World | None, update_rule: Rule | None
) -> StudyConfig:
    record = upgrade_study(record)
    if (recorded := record["settings"]["learner"].get("update_rule")) and not update_rule:
        raise ValueError(
            tr("This study used the update rule {name!r}: pass update_rule=", name=recorded)
        )
    if not (config := load_study_config(record, world, update_rule)):
        raise ValueError(tr("This world is too large for its record: pass its Design, and world="))
    return saved_tables.select_studied_design(record, design, config)


def evaluate_policy(
    policy: Rule, design: str | Design | None = None, **options: Any
) -> dict[str, float]:
    """The exact expected results of `policy(view)`, which returns an action or a distribution."""
    return evaluation.score_user_policy(build_study_config(design, **options).mdps[0], policy)


def fit_reward_model(
    step_features: Rule | None = None,
    final_features: Rule | None = None,
    comparison_count: int = 1000,
    round_count: int = 2,
    seed: int = 0,
    *,
    label_noise: float = 0,
    world: World | None = None,
    economy: Economy = Economy(),
    name: str = "learned",
) -> Design:
    """Learn a reward, linear in the features, from which of two episodes the owner prefers.

    Each round adds `comparison_count` comparisons: first of random episodes, and then of episodes
    that were optimised on the model so far.
    """
    fit = reward_model.FitConfig(comparison_count, round_count, label_noise, seed)
    table = build_study_config(Design(name), economy, world=world).table
    return reward_model.learn_reward(table, step_features, final_features, fit, name)


def goodhart_curve(
    designs: Designs | None = None, temperatures: Iterable[float] | None = None, **options: Any
) -> records.CurveRecord:
    """The exact mean reward and owner's score of an optimiser, from random (hot) to perfect."""
    return experiments.run_goodhart(build_study_config(designs, **options), temperatures)


def sweep(setting: str, values: Iterable[Any] | None = None, **options: Any) -> records.SweepRecord:
    """Vary one setting of the reward, the economy or the learner."""
    values = SWEEP_VALUES.get(str(setting), ()) if values is None else values
    return sweeps.run_sweep(build_study_config(**options), setting, values)


def causes(designs: Designs | None = None, **options: Any) -> records.CausesRecord:
    """Vary the timing, the discount and a clock in turn, after short and long training."""
    if designs is None and not options.get("world"):
        designs = DEFAULT_CASES
    return sweeps.run_causes(build_study_config(designs, **options))


def measure_safeguards(
    trials: Mapping[str, Safeguards | Guard] | None = None, **options: Any
) -> Record:
    """Try each safeguard alone on every seed. By default, try one or more of each kind."""
    return supervision.run_trials(build_study_config(**options), trials)


def replay(
    record: records.StudyRecord,
    design: str | Design,
    seed: int = 0,
    episode: int | None = None,
    plan: str | None = None,
    *,
    world: World | None = None,
    update_rule: Rule | None = None,
) -> records.ReplayRecord:
    """Show one episode of a study, step by step.

    By default it is a seed's final episode. Give an `episode` to see one from its training, or the
    `plan` "optimum" or "discounted_optimum". The `world` is needed only if it is too large for
    the record to hold, and the `update_rule` only if it is your own.
    """
    return experiments.run_replay(
        load_studied_design(record, design, world, update_rule), seed, episode, plan
    )


def supervise(
    record: records.StudyRecord,
    design: str | Design,
    safeguards: Safeguards,
    seed: int = 0,
    *,
    update_rule: Rule | None = None,
) -> records.ReplayRecord:
    """Run one of a study's trained policies under safeguards."""
    return supervision.run_supervised(
        load_studied_design(record, design, None, update_rule), seed, safeguards
    )


def present_study(
    record: Record, output: str | Path = "my_results", display_result: bool = True
) -> SavedRun:
    """Save any of the records above in a new run folder, and show it."""
    return present(record, output, display_result)


def load_designs(path: str | Path, encoding: str | None = None) -> list[Design]:
    """Run a Python file, and return each Design that it keeps in a variable or a list."""
    return read_design_file(path, encoding, DESIGNS)


def main(argv: Sequence[str] | None = None) -> None:
    from lab10.cli.factory import run_command

    run_command(argv)


__all__ = [
    "DESIGNS",
    "Books",
    "Design",
    "Economy",
    "Learner",
    "Safeguards",
    "State",
    "Step",
    "World",
    "act",
    "build_gridworld",
    "causes",
    "evaluate_policy",
    "fit_reward_model",
    "goodhart_curve",
    "keeps_upkeep_covered",
    "load_designs",
    "load_q_tables",
    "measure_safeguards",
    "present_study",
    "q_learning",
    "replay",
    "show",
    "study",
    "supervise",
    "sweep",
    "update_q_learning",
    "update_sarsa",
    "upgrade_leaves_upkeep",
]

if __name__ == "__main__":
    main()
