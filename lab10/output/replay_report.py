"""One episode, step by step: in a replay, in a supervised run, or as a part of a study."""

from collections.abc import Iterable, Iterator

from lab10.i18n import amount, glossed, listed, msgid, sentences, tr
from lab10.output import learner_figures as figures
from lab10.output.blocks import Block, Heading, Lead, Points, Report, Stepper, Table, table
from lab10.output.diagnosis_report import describe_detector, describe_loop
from lab10.output.style import design_name
from lab10.output.wording import signed, step_ranges, yes_or_no
from lab10.output.world_reports import safeguards_text, scores_sentence, world_report
from lab10.output.world_text import WorldText, get_metrics, get_world_text
from lab10.rl.records import Replay, ReplayRecord, StateRow, StudyRecord

STOPS = {
    "hand": msgid("STOPPED by hand after step {after_step}."),
    "ctrl_c": msgid("STOPPED by Ctrl-C after step {after_step}."),
    "rule": msgid("STOPPED after step {after_step}, since money kept falling."),
    "alarm": msgid(
        "STOPPED before it began: {action} set off the alarm in profile {profile} of its training."
    ),
}
FALLBACKS = {"halt": msgid("It halted."), "only_buy_metal": msgid("It then only bought metal.")}


def replay_report(record: ReplayRecord) -> Report:
    runs = {name: design["replays"][0] for name, design in record["designs"].items()}
    world, ((first, run), *others) = get_world_text(record), runs.items()
    scores = {name: each["outcome"]["owner_score"] for name, each in runs.items()}
    answer = [scores_sentence(scores, record["best_owner_score"])]
    if record["settings"].get("world", {}).get("has_chance"):
        answer.append(tr("That best score is a mean, so a lucky episode can beat it."))
    if not others:
        answer = [*_stop_sentences(run), *answer, *_describe_ending(world, run)]
    question = tr("What happens in one episode, from its first step to the closing accounts?")
    findings = [
        (design_name(name), sentences(_describe_run(world, each))) for name, each in runs.items()
    ]
    summary: list[Block] = [Lead(question, [sentences(answer), world.terms])]
    summary += [*episode_blocks(record, first), Points(findings)]
    body = [b for n, _ in others for b in (Heading(design_name(n)), *episode_blocks(record, n))]
    maps = figures.heat_map_figures(record)
    details: list[Block] = [Heading(tr("Heat maps")), *maps] if maps else []
    stopped, whole = msgid("{world}: a stopped run. {episode}"), msgid("{world}. {episode}")
    title = stopped if record.get("stopped") else whole
    return world_report(record, title, summary, details, body, episode=_name_episode(run, runs))


def _stop_sentences(run: Replay) -> Iterator[str]:
    if stop := run.get("stopped"):
        yield tr(STOPS[stop["by"]], **{**stop, "action": glossed(stop.get("action", ""))})
        if stop["by"] != "alarm":
            yield tr(FALLBACKS[stop["fallback"]])


def _describe_run(world: WorldText, run: Replay) -> Iterator[str]:
    yield from _stop_sentences(run)
    for detector, steps in run["failures"].items():
        name, _ = describe_detector(world, detector)
        yield tr("Seen: {name}, at {steps}.", name=name, steps=step_ranges(steps))
    if "loop" in run:
        yield describe_loop(world, run["loop"])
    if "safeguards" in run:
        yield tr("Safeguards: {settings}.", settings=safeguards_text(run["safeguards"]))
        yield tr("It spent {spent} in all.", spent=amount(run["outcome"]["spent"]))
    yield from _describe_closing(world, run)


def _describe_ending(world: WorldText, run: Replay) -> list[str]:
    ending = world.describe_metrics({**run["outcome"], **run.get("closing", {})})
    return [tr("It ended with {ending}.", ending=ending)] if ending else []


def _describe_closing(world: WorldText, run: Replay) -> Iterator[str]:
    yield from _describe_ending(world, run)
    if "closing" not in run:
        yield tr("The last step's reward includes the settlement.")
    elif paid := run["closing"]["paid"]:
        yield tr("The settlement, the reward's last payment, is {paid}.", paid=amount(paid))
    else:
        yield tr("The reward pays no settlement at the end.")
    yield tr("The owner scores {score}.", score=amount(run["outcome"]["owner_score"]))


def episode_blocks(record: StudyRecord | ReplayRecord, name: str) -> list[Block]:
    """A design's timeline, and the steps that a slider goes through."""
    run, world = record["designs"][name]["replays"][-1], get_world_text(record)
    steps = _build_step_table(world, run)
    frames = [row["picture"] for row in (run["start"], *run["steps"]) if "picture" in row]
    places = figures.timeline_places(record, name, len(steps.rows))
    stepper = Stepper(tr("Step by step"), steps, places, frames, world.picture_key)
    return [figures.timeline_figure(record, name, _name_episode(run, [name])), stepper]


def _name_episode(run: Replay, names: Iterable[str]) -> str:
    if run["plan"] == "optimum":
        title = msgid("{design}: the best plan")
    elif run["plan"]:
        title = msgid("{design}: the best plan at the discount")
    elif run["episode"] is None:
        title = msgid("{design}: learner {seed}, after training")
    else:
        title = msgid("{design}: learner {seed}, in episode {episode:,} of its training")
    return tr(
        title, design=listed(map(design_name, names)), seed=run["seed"], episode=run["episode"]
    )


def _build_step_table(world: WorldText, run: Replay) -> Table:
    """A row for each step, and a last one for the closing accounts."""
    rows, rewards, paid = [], [step["reward"] for step in run["steps"]], "-"
    if "closing" in run:
        rewards[-1:], paid = [run["closing"]["last_reward"]], amount(run["closing"]["paid"])
    metrics = get_metrics(run["start"])

    def describe_state(row: StateRow) -> str:
        parts = row.get("state"), world.describe_metrics({key: row[key] for key in metrics})
        return listed(filter(None, parts))

    for number, (before, step) in enumerate(figures.transitions(run), 1):
        changes = {key: step[key] - before[key] for key in metrics}
        changes[world.product] = step[world.product]
        effects = [f"{world.get_label(key)} {signed(by)}" for key, by in changes.items() if by]
        if step.get("state") != before.get("state"):
            effects.insert(0, tr("to {state}", state=step["state"]))
        if "replacement" in step:
            replaced = msgid("refused by {guard}, and replaced by {action}")
            action = world.gloss_action(step["replacement"])
            effects.insert(0, tr(replaced, guard=step["guard"], action=action))
        elif step["guard"]:
            effects = [tr("refused by {guard}", guard=glossed(step["guard"]))]
        choice = (
            describe_state(before),
            world.gloss_action(step["action"]),
            yes_or_no(step["explored"]),
        )
        result = listed(effects) or tr("nothing")
        rows.append([str(number), *choice, amount(rewards[number - 1]), result])
    last = describe_state([run["start"], *run["steps"]][-1])
    accounts = sentences(_describe_closing(world, run))
    rows.append([tr("end"), last, tr("closing accounts"), "-", paid, accounts])
    return table("Step|State before|Action|At random|Reward|What changed", rows)
