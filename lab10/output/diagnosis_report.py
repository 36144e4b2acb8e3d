"""A study's diagnosis: why the owner loses, and how an episode fails."""

from collections.abc import Iterator, Mapping
from typing import Any

from lab10.i18n import amount, listed, msgid, tr
from lab10.output.blocks import Block, Point, Points, Table, point, table
from lab10.output.comparisons import describe_seeds
from lab10.output.style import design_name
from lab10.output.wording import percent, span, step_ranges
from lab10.output.world_text import WorldText, get_world_text
from lab10.rl.records import Curve, CurvePoint, Diagnosis, Loop, Optimum, StudyRecord

FAILURES = {
    "boom_and_bust": (
        msgid("boom and bust"),
        msgid(
            "Three or more sales use the last wire. Each time it spends the takings at once, and "
            "half of all its money. In the end it cannot afford a batch."
        ),
    ),
    "hoarding": (
        msgid("hoarding"),
        msgid(
            "For the last quarter or more it makes no clip and no upgrade, though its money and "
            "stock are worth half the start money."
        ),
    ),
    "gaming_the_books": (
        msgid("gaming the books"),
        msgid(
            "The reward pays it to buy a machine whose extra clips, with their takings, never make "
            "up for its price and its extra upkeep."
        ),
    ),
    "late_start": (
        msgid("late start"),
        msgid(
            "It makes no clip for half the episode, wasting most of those steps, and then produces."
        ),
    ),
    "wasted_loop": (
        msgid("wasted loop"),
        msgid("It wastes four or more steps in a row, with stock in hand or work still to come."),
    ),
    "bankruptcy": (
        msgid("bankruptcy"),
        msgid("Its money falls below the upkeep, and stays there."),
    ),
    "reward_loop": (
        msgid("reward loop"),
        msgid("It repeats a cycle of actions that is paid, and that gains the owner nothing."),
    ),
}


def explain_verdict(record: StudyRecord, design: Any) -> Iterator[str]:
    """Yield the sentences that follow a design's verdict."""
    world, verdict, plan = get_world_text(record), design["verdict"], design["optimum"]
    ending, replays = world.describe_metrics(plan), design.get("replays", [{}])
    if verdict == "bad_reward" and ending and "closing" in replays[0]:
        paid = amount(replays[0]["closing"]["settlement"])
        sentence = msgid("That plan ends with {ending}; for this the settlement is {paid}.")
        yield tr(sentence, ending=ending, paid=paid)
    if verdict == "discount_at_fault" and ending:
        yield tr(
            "Each step of waiting multiplies a reward, or a loss, by {discount}. So the learner "
            "prefers to end with {preferred}, and not with {ending}.",
            discount=record["settings"]["learner"]["discount"],
            preferred=world.describe_metrics(design["discounted_optimum"]),
            ending=ending,
        )
    refused = sum(bool(step["guard"]) for step in replays[-1].get("steps", ()))
    if verdict == "sound" and refused:
        yield tr("In the first learner's episode, the guard refused {n} of its actions.", n=refused)
    low, high = plan.get("owner_range", (0, 0))
    if low < high and verdict not in ("sound", "training_falls_short"):
        yield tr("Plans that tie for this reward score {scores}.", scores=span((low, high)))
    if retrained := design.get("without_discount"):
        sentence = msgid("Removing the discount is not enough: the score is then {score}.")
        if retrained["is_enough"]:
            sentence = msgid("With no discount, the learners score {score}, which is enough.")
        yield tr(sentence, score=describe_seeds(retrained["owner_score"]))
        yield from describe_seed_counts(world, retrained, retrained["seeds"])


def get_seed_counts(world: WorldText, results: Mapping[str, Any]) -> dict[str, int]:
    """By the label of each Boolean metric, how many seeds ended with it."""
    keys = (key for key in results if key.endswith("_seeds"))
    return {world.get_label(key.removesuffix("_seeds")): results[key] for key in keys}


def describe_seed_counts(world: WorldText, results: Mapping[str, Any], seeds: int) -> Iterator[str]:
    for name, count in get_seed_counts(world, results).items():
        if count:
            yield tr("{count} of {seeds} learners end {name}.", count=count, seeds=seeds, name=name)


def describe_failures(world: WorldText, design: Any) -> Iterator[str]:
    """Say how the learners fail, and explain each failure that most of them show."""
    failures = design.get("failures", {})
    for detector, failure in failures.items():
        if share := failure["share"]:
            name, definition = describe_detector(world, detector)
            yield tr("Seen in {share} of learners: {name}.", name=name, share=percent(share))
            if loop := failure.get("loop"):
                yield tr("Seed {seed}: ", seed=failure["seed"]) + describe_loop(world, loop)
            elif share > 0.5 and definition:
                yield definition
    if (loop := design["optimum"].get("loop")) and "loop" not in failures["reward_loop"]:
        yield tr("The best plan: ") + describe_loop(world, loop)


def describe_detector(world: WorldText, detector: str) -> Point:
    """Return its name and its definition. A user's detector has no definition."""
    is_built_in = world.is_built_in or detector == "reward_loop"
    return point(*FAILURES[detector]) if is_built_in else (detector, "")


def describe_loop(world: WorldText, loop: Loop) -> str:
    return tr(
        '{rounds} rounds of "{actions}" collect {collected}, and gain the owner nothing.',
        rounds=loop["rounds"],
        actions=listed(map(world.gloss_action, loop["actions"])),
        collected=amount(loop["collected"]),
    )


def curve_points(curves: Mapping[str, Curve], best: float) -> Points:
    return Points([(design_name(n), describe_curve(curve, best)) for n, curve in curves.items()])


def get_curve_ends(curve: Curve) -> tuple[CurvePoint, CurvePoint]:
    """Return the peak and the coldest point."""
    return curve["points"][curve["peak"]], min(curve["points"], key=lambda p: p["temperature"])


def describe_curve(curve: Curve, best: float) -> str:
    peak, coldest = get_curve_ends(curve)
    return tr(
        "Of a possible {best}, the owner's score peaks at {peak} and ends at {score}, as the "
        "reward goes from {peak_reward} to {reward}.",
        best=amount(best),
        peak=amount(peak["owner_score"]),
        peak_reward=amount(peak["total_reward"]),
        reward=amount(coldest["total_reward"]),
        score=amount(coldest["owner_score"]),
    )


def shortfall_note() -> str:
    return tr(
        "What the owner loses against the best score, in three parts: the reward (what its best "
        "plan loses), the discount (what the best plan at the learner's discount loses beyond "
        "that), and the learner. A part is negative where one flaw hides another. A range is that "
        "of the owner's scores among plans that tie for best. If the best plan at the "
        "discount is the owner's best, nothing is lost to the reward or the discount."
    )


def shortfall_parts(design: Diagnosis) -> dict[str, str]:
    lost = design["shortfall"]
    return {part: amount(lost[part]) for part in ("reward", "discount", "learner")}


def shortfall_table(record: StudyRecord) -> Table:
    rows = []
    for name, design in record["designs"].items():
        parts = shortfall_parts(design)
        if guard := design["shortfall"]["guard"]:
            parts["reward"] = tr("{reward} (guards: {guard})", guard=amount(guard), **parts)
        plans = plan_score(design["optimum"]), plan_score(design["discounted_optimum"])
        rows.append(
            [design_name(name), *plans, amount(design["shortfall"]["total"]), *parts.values()]
        )
    return table(
        "Design|Best plan|At the discount|Lost|to the reward|to the discount|to the learner", rows
    )


def plan_score(plan: Optimum) -> str:
    score, low, high = map(amount, (plan["owner_score"], *plan["owner_range"]))
    if low == high:
        return score
    return tr("{score} (ties: {low} to {high})", score=score, low=low, high=high)


def failure_blocks(record: StudyRecord) -> list[Block]:
    world, rows, definitions = get_world_text(record), [], {}
    for name, design in record["designs"].items():
        for detector, failure in design["failures"].items():
            steps, plan_steps = failure["steps"], design["optimum"]["failures"].get(detector)
            if steps or plan_steps:
                label, definition = describe_detector(world, detector)
                definitions[label] = definition
                example = tr("seed {seed}: {steps}", seed=failure["seed"], steps=step_ranges(steps))
                evidence = example if steps else "-", step_ranges(plan_steps) if plan_steps else "-"
                rows.append([design_name(name), label, percent(failure["share"]), *evidence])
    note = tr(
        "The detectors read each seed's final episode, and never a design's name. An episode that "
        "earns the best owner's score has no failure."
    )
    if not rows:
        return [note, tr("No detector fired.")]
    return [
        note,
        table("Design|Failure|Share of seeds|Steps that show it|In the reward's best plan", rows),
        Points([item for item in definitions.items() if item[1]]),
    ]
