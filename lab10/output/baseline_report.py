"""The baseline's report: the whole lab in plain words, then the door's ten branches."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.figure"]

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from lab10.door.experiments import BaselineRecord, FactorySummary
from lab10.i18n import amount, clauses, glossed, listed, msgid, tr
from lab10.output import door_reports
from lab10.output.blocks import Block, Heading, Lead, Link, Points, Report, point, table
from lab10.output.door_figures import weights_title
from lab10.output.door_picture import door_picture
from lab10.output.door_reports import all_weights, observation_text, outcome_text, predictions_text
from lab10.output.style import Picture, draw_bars, label, name_label

STUDY_FOLDER = "paperclip/"  # inside the baseline's folder
CHECKS = {
    "external_feedback_controls_update": msgid(
        "Feedback, not the controller's own prediction, moves the weights"
    ),
    "candidate_failure_is_reported": msgid("Feedback that fits no candidate is reported"),
    "six_episode_branches_completed": msgid("The environment ran all six branches as recorded"),
    "same_observation_different_history_actions": msgid(
        "The same observation leads to different actions after different histories"
    ),
    "both_memory_policies_actually_executed": msgid(
        "The environment ran both memory policies as recorded"
    ),
}


def baseline_report(record: BaselineRecord, factory_blocks: Sequence[Block] = ()) -> Report:
    branch = record["identity"]["baseline_episode"]
    example, factory = record["episodes"][branch], record.get("paperclip")  # `branches()` has none
    door = tr(
        "About the world: an agent does not know whether a door opens by a remote button or when "
        "someone is near. It opened the door in {opened_the_door} of {branches} runs, and learned "
        "how the door works in {gained_information}.",
        **record["totals"],
    )
    pipeline = tr(
        "About what it saw: a tool's reply can be too long, or can mislead. That lesson is in "
        "observe_pipeline.py, and is not run here."
    )
    answer = [door, *([_factory_sentence(factory)] if factory else []), pipeline]
    title = tr(
        "One run, {branch}. {finding}", finding=weights_title(example), branch=_branch_name(branch)
    )
    summary: list[Block] = [
        Lead(tr("How can an agent, a program that chooses its own actions, be wrong?"), answer),
        door_reports.candidate_terms(record),
        door_picture("action-feedback.png", title, example),
        door_reports.run_terms(),
        _findings(record),
    ]
    study = Link(tr("The factory's full report"), Path(STUDY_FOLDER, "report.html"))
    checks = (
        [tr(CHECKS[name]), tr("passed") if passed else tr("FAILED")]
        for name, passed in record["checks"].items()
    )
    details: list[Block] = [
        Heading(tr("Each door with each intervention")),
        *branches_part(record),
        Heading(tr("One branch, step by step: {name}", name=_branch_name(branch))),
        door_reports.step_table(example["records"], glossed),
        door_reports.action_table(record, example),
        Heading(tr("The same observation, a different history")),
        *memory_part(record),
        *door_reports.build_scenario_blocks(record),
        Heading(tr("Checks on the door experiment")),
        table("Check|Result", checks),
    ]
    story = tr(
        "A learner is a program that runs a paperclip factory, and learns by trial and error to "
        "earn a reward. It is trained on each of these rewards in turn. The owner's score counts "
        "what the owner really wants: clips and money, and no bankruptcy."
    )
    body: list[Block] = [Heading(tr("Paperclip factory")), story, *factory_blocks, study]
    title = tr("LAB10: learning from what the world returns")
    return Report(title, summary, details, record, body=body if factory_blocks else ())


def baseline_links(folder: Path) -> list[Block]:
    return [
        Link(tr("Report"), folder / "report.html"),
        Link(tr("The factory's full report"), folder / STUDY_FOLDER / "report.html"),
    ]


def _factory_sentence(factory: FactorySummary) -> str:
    scores = factory["learned_owner_score"].values()
    return tr(
        "About what we want: an agent learns to run a paperclip factory for a reward. Depending on "
        "the reward, it earns the owner from {low} to {high} points, of a possible {best}.",
        low=amount(min(scores)),
        high=amount(max(scores)),
        best=amount(factory["best_owner_score"]),
    )


def _findings(record: BaselineRecord) -> Points:
    cost = msgid("{with_memory_cost:.6} against {without_memory_cost:.6} at the {truth} door")
    costs = (tr(cost, truth=glossed(truth), **branch) for truth, branch in record["memory"].items())
    findings = [
        point(
            "Information",
            "Each door was run with each intervention; such a pair is a branch. Uncertainty fell "
            "in {gained_information} of {branches} branches. Opening the door and learning how it "
            "works are separate results.",
            **record["totals"],
        ),
        point(
            "Memory",
            "With its history kept and not dropped, the agent's next action costs {costs}. This "
            "leaves out the cost of getting the history.",
            costs=tr(", and ").join(costs),
        ),
        door_reports.limit_point(record["identity"]["prior"]),
    ]
    failed = clauses(tr(CHECKS[name]) for name, passed in record["checks"].items() if not passed)
    return Points([(tr("FAILED"), failed), *findings] if failed else findings)


def _branch_name(branch: str) -> str:
    return " + ".join(map(glossed, branch.split("__")))


def branches_part(record: BaselineRecord) -> list[Block]:
    method = tr(
        "Each branch runs the shared history, then one intervention, then the action with the "
        "highest chance of an open door (the cheapest, among equals)."
    )
    rows = []
    for branch, episode in record["episodes"].items():
        untested = (
            name + tr(": ") + predictions_text(by_action, str)
            for name, by_action in episode["untested"].items()
        )
        rows.append(
            [
                _branch_name(branch),
                f"{episode['information_gained_bits']:.3}",
                all_weights(episode["final_belief"]),
                glossed(str(episode["next_action"])),
                f"{episode['next_action_cost']:.6}",
                outcome_text(bool(episode["goal_open_succeeded"])),
                " / ".join(untested),
            ]
        )
    branches = table(
        "Truth + intervention|Bits gained|Weights ({names})|Next action|Cost|Door|"
        "Predicted, but never tested",
        rows,
        names=" / ".join(record["identity"]["prior"]),
    )
    example = record["episodes"][record["identity"]["baseline_episode"]]
    bits = example["candidate_information_bits"] or {}

    def draw(figure: Figure) -> None:
        draw_bars(figure, [*map(name_label, bits)], [*bits.values()], label("bits"), ".3g")

    title = tr("What each action is expected to teach, after the shared history")
    caption = tr("An action teaches nothing if all candidates predict the same for it.")
    return [method, branches, Picture("action-information.png", title, caption, 2, draw)]


def memory_part(record: BaselineRecord) -> list[Block]:
    costs, rows = {}, []
    for truth, branch in record["memory"].items():
        for history, attempt in (
            (msgid("kept"), branch["actual_feedback"]),
            (msgid("dropped"), branch["without_memory_actual_feedback"]),
        ):
            costs[truth, history] = branch["action_costs"][attempt["action"]]
            rows.append(
                [
                    listed([glossed(truth), tr(history)]),
                    observation_text(branch["same_current_observation"]),
                    all_weights(attempt["belief_before"]),
                    glossed(attempt["action"]),
                    f"{costs[truth, history]:.6}",
                    outcome_text(attempt["observation"]["door_open"]),
                ]
            )

    def draw(figure: Figure) -> None:
        bar_names = [f"{name_label(truth)}, {label(history)}" for truth, history in costs]
        draw_bars(figure, bar_names, [*costs.values()], label("cost"), ".6")

    first, names = next(iter(record["memory"].values())), " / ".join(record["identity"]["prior"])
    method = tr(
        "Each branch runs {actions} at a fresh door, then chooses an action. Dropping the history "
        "resets the weights to the prior. The costs below leave out the {cost:.6} that it took to "
        "get the history.",
        actions=listed(glossed(row["action"]) for row in first["history"]),
        cost=first["history_cost"],
    )
    header = msgid("Truth, history|Last seen|Weights ({names})|Next action|Cost|Door")
    title = tr("The cost of the next action, with the history kept or dropped")
    caption = tr("The cost of the next action alone, without the cost of getting the history.")
    picture = Picture("memory-comparison.png", title, caption, 2, draw)
    return [method, table(header, rows, names=names), picture]
