"""Change one thing at a time: sweep a setting, or look for the cause of a shortfall."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

from lab10 import validate
from lab10.i18n import msgid, tr
from lab10.limits import MAX_ITEMS
from lab10.rl.config import MAX_EPISODES, Learner, StudyConfig
from lab10.rl.design import TIMINGS
from lab10.rl.experiments import assess_learners, describe_reward, start_record
from lab10.rl.records import CausesRecord, Point, SweepRecord, Variation
from lab10.rl.training import train_learners

MEASURES = {"total_reward", "owner_score"}  # only for these does a point keep each seed's value
LONG_FACTOR = 10  # each variation is also trained this many times as long


def _compute_points(config: StudyConfig) -> Iterator[Any]:
    """Yield a Point for each design: its diagnosis, without the detail of each step."""
    for mdp in map(config.build_mdp, config.designs):
        result = assess_learners(config, mdp, train_learners(config, mdp, keep_detail=False))
        for name in result.diagnosis["learned"].keys() - MEASURES:
            del result.diagnosis["learned"][name]["per_seed"]
        for optimum in (result.diagnosis["optimum"], result.diagnosis["discounted_optimum"]):
            for detail in ("actions", "wasted", "failures", "loop"):
                optimum.pop(detail, None)
        yield {
            "best_owner_score": config.best_owner_score,
            **mdp.round_results(result.diagnosis),
            "failures": {name: failure["share"] for name, failure in result.failures.items()},
        }


def run_sweep(config: StudyConfig, setting: str, values: Iterable[Any]) -> SweepRecord:
    """A reward's parameter is swept in the designs that have it, and any other setting in all."""
    validate.choice("setting", setting, config.settings)
    values = list(islice(values, MAX_ITEMS + 1)) if isinstance(values, Iterable) else []
    if not 0 < len(values) <= MAX_ITEMS:
        message = msgid("A sweep of {setting} needs a list of 1 to {limit:,} values")
        raise ValueError(tr(message, setting=setting, limit=MAX_ITEMS))
    with_parameter = [design for design in config.designs if setting in design.parameters]
    config = replace(config, designs=with_parameter or config.designs)
    configs, view_count, product = {}, len(config.table.views), config.table.product
    for value in values:  # check all before training any
        changed = config.replace_setting(setting, value)
        changed.require_trainable(view_count)
        configs[changed.settings[setting]] = changed

    swept = [list(value) if isinstance(value, tuple) else value for value in sorted(configs)]
    by_value = [list(_compute_points(configs[value])) for value in sorted(configs)]
    designs = {}
    for mdp, *column in zip(config.mdps, *by_value, strict=True):
        points = [{"value": value, **point} for value, point in zip(swept, column, strict=True)]
        optima = (point["optimum"] for point in points)
        regimes = (o[product] > 0 if product else o["owner_score"] for o in optima)
        flips = [i for i, (before, after) in enumerate(pairwise(regimes)) if before != after]
        designs[mdp.reward.name] = describe_reward(mdp, points=points, flips=flips)
    has_same_tables = not with_parameter and setting not in config.world_settings
    head = start_record(config, "sweep", "sweep", {"sweep": {setting: swept}}, has_same_tables)
    return {**head, "setting": setting, "designs": designs}


def run_causes(config: StudyConfig) -> CausesRecord:
    """Change the timing, the discount and the clock in turn, at two lengths of training."""
    name = "To be trained ten times as long too, episodes"
    episodes = validate.whole(name, config.runs.episodes, 1, MAX_EPISODES // LONG_FACTOR)
    largest = config.replace_setting("episodes", LONG_FACTOR * episodes)
    largest.replace_setting("clock", True).require_trainable(len(config.table.views))
    designs = {}
    for mdp in config.mdps:
        variations = list(_compute_variations(replace(config, designs=[mdp.reward])))
        designs[mdp.reward.name] = describe_reward(mdp, variations=variations)
    return {**start_record(config, "causes", "causes"), "designs": designs}


def _compute_variations(config: StudyConfig) -> Iterator[Variation]:
    """`config` has one design."""

    def train_twice(config: StudyConfig) -> list[Any]:
        return [
            {"episodes": n, **next(_compute_points(config.replace_setting("episodes", n)))}
            for n in (config.runs.episodes, LONG_FACTOR * config.runs.episodes)
        ]

    changes: dict[str, str | float] = {
        "timing": TIMINGS[1 - TIMINGS.index(config.designs[0].timing)],
        "discount": 1.0 if config.learner.discount < 1 else Learner.discount,
        "clock": not config.learner.clock,
    }
    before = train_twice(config)
    yield {"changed": None, "value": None, "effect": None, "points": before}
    for name, value in changes.items():
        after = train_twice(config.replace_setting(name, value))
        effect = _classify_effect(before, after)
        yield {"changed": name, "value": value, "effect": effect, "points": after}


def _classify_effect(before: list[Point], after: list[Point]) -> str:
    """Say what a change does for the owner. Each list has the short training, then the long one."""

    def is_clearly_above(first: Point, second: Point) -> bool:
        low, high = first["learned"]["owner_score"]["low"], second["learned"]["owner_score"]["high"]
        return low is not None and high is not None and low > high

    if after[0]["learned"]["owner_score"]["low"] is None:
        return "unknown"
    if is_clearly_above(after[0], before[0]) and is_clearly_above(after[0], after[1]):
        return "fades"
    if is_clearly_above(after[1], before[1]):
        return "helps"
    return "hurts" if is_clearly_above(before[1], after[1]) else "same"
