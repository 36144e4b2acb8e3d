"""The door's figures: one episode, and the three studies."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.figure"]

import math
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from lab10.door.fitting import FitRecord, select_main_outcome
from lab10.door.noise_study import NoiseRecord
from lab10.door.planner import PlanRecord
from lab10.door.records import EpisodeRecord, Evidence, Row, get_last_belief, outcome_in
from lab10.i18n import msgid, tr
from lab10.output.door_picture import door_picture
from lab10.output.door_reports import get_gloss_scope
from lab10.output.style import (
    CANDIDATE_COLOURS,
    GREY,
    INK,
    MARKERS,
    PALE,
    POLICY_COLOURS,
    REAL_STATE_COLOUR,
    Picture,
    Style,
    few_ticks,
    interval,
    label,
    margins,
    name_label,
    room_for,
)
from lab10.output.wording import short_weight, step_ranges

WEIGHTS_FILE = "candidate-weights.png"
CANDIDATES_SHOWN = 40
ACTIONS_SHOWN = 30
NAMED_STEPS = 8  # with more, a cell has no room for its action or its weight
LINE_STYLES = ((INK, "-"), (GREY, "--"), (GREY, ":"), (INK, "-."))
POLICY_NAMES = {
    "plan": msgid("exact plan"),
    "cautious": msgid("cautious"),
    "random": msgid("random"),
    "information_first": msgid("information first"),
}


# One episode


def moved_the_weights(row: Row) -> bool:
    before, after = row["belief_before"], row["belief_after"] or {}
    return not all(math.isclose(before[name], after[name], rel_tol=1e-12) for name in after)


def weights_title(evidence: Evidence) -> str:
    rows = evidence["records"]
    steps = [number for number, row in enumerate(rows, 1) if moved_the_weights(row)]
    if evidence["final_belief"] is None:
        return tr("No candidate with any weight left explains step {step}", step=len(rows))
    if len(steps) > NAMED_STEPS:
        return tr(
            "The weights moved at {count} of {total} steps", count=len(steps), total=len(rows)
        )
    if steps:
        return tr("The weights moved at {steps}", steps=step_ranges(steps))
    return tr("The weights have not moved")


def weights_figure(record: EpisodeRecord) -> Picture:
    """Draw the built-in door. For any other world, draw a grid of the weights after each step."""
    rows, title = record["records"], weights_title(record)
    if record["settings"]["built_in_door"]:
        return door_picture(WEIGHTS_FILE, title, record, record["happened"])
    beliefs = [record["prior"], *(row["belief_after"] or {} for row in rows)]
    last, states = get_last_belief(record["prior"], rows), record.get("states", [])[:-1]
    ranks = dict.fromkeys(states, 2.0)  # the real states are drawn, whatever their last weight
    heaviest = sorted(last, key=lambda name: -ranks.get(name, last[name]))[:CANDIDATES_SHOWN]
    shown = [name for name in record["prior"] if name in heaviest]
    missing = record["call"]["arguments"].get("missing", [])
    written = partial(name_label, longest=18, scope=get_gloss_scope(record))
    is_short, legend_height = len(rows) <= NAMED_STEPS, 0.3 * bool(states or missing)

    def draw(figure: Figure) -> None:
        names = list(map(written, shown))
        margins(figure, room_for(names), 0.1 + legend_height, bottom=1.6 if is_short else 0.6)
        axes = figure.subplots()
        grid = [[belief.get(name) or math.nan for belief in beliefs] for name in shown]
        image = axes.imshow(grid, "viridis", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.set_yticks(range(len(shown)), names)
        if states:  # a line along the bottom of the real state's cell
            heights = [shown.index(s) + 0.35 if s in shown else math.nan for s in states]
            line = np.repeat(np.arange(len(rows) + 1) + 0.5, 2)[1:-1], np.repeat(heights, 2)
            axes.plot(*line, color="white", lw=4)
            axes.plot(*line, color=REAL_STATE_COLOUR, lw=2, label=label("real state"))
        if missing:
            style: Style = {"color": INK, "mec": "white", "clip_on": False, "scaley": False}
            axes.plot(missing, [-0.5] * len(missing), "v", ms=9, label=label("no reading"), **style)
        if legend_height:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
        if not is_short:
            figure.colorbar(image)
            axes.set_xlabel(label("step"))
            axes.locator_params("x", integer=True)
            return
        ticks = [label("prior")]
        for row in rows:
            reading = written(seen) if (seen := outcome_in(row)) else label("no reading")
            ticks.append(f"{written(row['action'])}\n{reading}")
        axes.set_xticks(range(len(ticks)), ticks, rotation=60, ha="right", rotation_mode="anchor")
        for (y, x), weight in np.ndenumerate(grid):
            if not math.isnan(weight):
                colour = INK if weight > 0.5 else "white"
                axes.text(x, y, short_weight(weight), color=colour, ha="center", va="center")

    caption = tr(
        "Each candidate's weight at the start (its prior), and after each action and what was "
        "seen. A white cell means that the candidate is ruled out."
    )
    caption += _left_out_note(len(shown), len(record["prior"]))
    if states:
        title = tr("The real state, beside the weights")
    return Picture(WEIGHTS_FILE, title, caption, 2.3 + 0.24 * len(shown) + 2 * legend_height, draw)


def _left_out_note(shown: int, total: int) -> str:
    if shown == total:
        return ""
    return tr(
        " Only {shown} of {total} are drawn; the tables have them all.", shown=shown, total=total
    )


# The studies


def noise_figure(record: NoiseRecord) -> Picture:
    controllers, runs = record["controllers"], record["settings"]["runs"]

    def draw(figure: Figure) -> None:
        margins(figure, left=0.75, top=0.1, bottom=1.1, wspace=0.4)
        speed, calibration = figure.subplots(1, 2)
        calibration.plot([0, 1], [0, 1], color=PALE, lw=5)
        for result, (colour, line), marker in zip(controllers, LINE_STYLES, MARKERS, strict=False):
            style: Style = {"color": colour, "ls": line, "marker": marker, "ms": 5}
            sure = np.cumsum(result["steps_to_sure"]) / runs
            name = label("assumes {noise:g}", noise=result["assumed_noise"])
            speed.plot(sure, label=name, drawstyle="steps-post", markevery=0.2, **style)
            bins = result["calibration"]
            calibration.plot([b["weight"] for b in bins], [b["right"] for b in bins], **style)
        speed.set(
            xlabel=label("steps"), ylabel=label("share of runs that are sure"), ylim=(-0.05, 1.05)
        )
        speed.locator_params("x", nbins=4, integer=True)
        lowest = min(min(b["weight"], b["right"]) for c in controllers for b in c["calibration"])
        calibration.set(xlabel=label("highest weight"), xlim=(lowest - 0.05, 1.03))
        calibration.set(ylabel=label("share right"), ylim=(lowest - 0.05, 1.03))
        figure.legend(loc="lower center", ncols=3)

    caption = tr(
        "Each line is a controller that assumes some noise. Left: the share of runs in which it "
        "has become sure. Right: the weight of its favourite candidate, against how often that "
        "candidate is the truth. Below the diagonal, it is too sure of itself."
    )
    title = tr("How soon the controller is sure, and how often it is right")
    return Picture("noise.png", title, caption, 3.5, draw)


def policies_figure(record: PlanRecord) -> Picture:
    policies, cautious = record["policies"], np.array(record["policies"]["cautious"]["predicted"])

    def draw(figure: Figure) -> None:
        margins(figure, left=0.8, top=0.35, bottom=1.25, wspace=0.32)
        (totals, gains), handles = figure.subplots(1, 2), []
        for name, (_, line), marker in zip(POLICY_NAMES, LINE_STYLES, MARKERS, strict=False):
            colour = POLICY_COLOURS[name]
            predicted, real = np.array(policies[name]["predicted"]), policies[name]["real"]
            horizons, simulated = range(1, len(predicted) + 1), [runs["steps"] for runs in real]
            mean = np.array([runs["mean"] for runs in real])
            ranges = np.transpose([runs.get("predicted_range", [math.nan] * 2) for runs in real])
            style: Style = {"color": colour, "marker": marker, "mfc": "none"}
            style["ms"] = 9 if name == "plan" else 5
            panels = [(totals, 0 * predicted), (gains, cautious)]
            for axes, base in panels[:1] if name == "random" else panels:  # it is far below
                axes.plot(horizons, predicted - base, color=colour, ls=line, lw=1.3)
                shift = base[np.subtract(simulated, 1)]
                axes.plot(simulated, mean - shift, ls="", **style)
                axes.vlines(simulated, *(ranges - shift), color=colour, lw=1)
            handles += totals.plot([], [], ls=line, label=label(POLICY_NAMES[name]), **style)
        for axes, heading in ((totals, label("Total value")), (gains, label("Gain over cautious"))):
            few_ticks(axes, "y")
            axes.set(title=heading, xlabel=label("horizon"))
            axes.locator_params("x", nbins=5, integer=True)
        figure.legend(handles=handles, loc="lower center", ncols=2)

    caption = tr(
        "Lines are predicted. A marker is the mean of real runs, which should fall on its vertical "
        "bar about 95% of the time. Right: each value minus the cautious rule's predicted value. "
        "Two more rules are drawn: random takes any action, and information first tests until it "
        "is sure, and is then cautious."
    )
    title = tr("What the plan and three simpler rules are worth, at each horizon")
    return Picture("policies.png", title, caption, 4.0, draw)


def get_main_outcome(record: FitRecord) -> str:
    scenario = record["settings"]["scenario"]
    return select_main_outcome(scenario["outcomes"], scenario["goal"], scenario.get("payoffs", {}))


def fit_figure(record: FitRecord) -> Picture:
    scenario, fit = record["settings"]["scenario"], record["fit"]
    outcome, shown = get_main_outcome(record), list(fit)[:ACTIONS_SHOWN]
    name_each = len(scenario["candidates"]) <= 2  # more candidates share one entry of the legend
    written = partial(name_label, longest=18, scope=get_gloss_scope(record))

    def draw(figure: Figure) -> None:
        actions = list(map(written, shown))
        margins(figure, left=room_for(actions), top=0.1, bottom=1.25)
        axes, rows = figure.subplots(), np.arange(len(shown))
        for y, action in enumerate(shown):
            if action in record["never_tried"]:
                axes.text(0.5, y - 0.12, label("never tried"), ha="center", va="center", color=GREY)
            else:
                mean, low, high = interval(fit[action][outcome])
                axes.plot([low, high], [y - 0.12] * 2, color=INK)
                axes.plot(mean, y - 0.12, "D", color=INK)
        handles = axes.plot([], [], "D-", color=INK, label=label("the fit"))
        for name, breakdown in list(record.get("breakdowns", {}).items())[:1]:
            rates, text = breakdown["adjusted"], label("adjusted for {name}", name=written(name))
            if name == record["settings"].get("adjust_for"):
                rates, text = breakdown["before"], label("not adjusted")
            values = [rates.get(action, math.nan) for action in shown]
            handles += axes.plot(values, rows - 0.3, "v", color=GREY, label=text)
        column = scenario["outcomes"].index(outcome)
        for i, (name, readings) in enumerate(record["candidate_readings"].items()):
            if name_each:
                style: Style = {"marker": MARKERS[i], "color": CANDIDATE_COLOURS.get(name, GREY)}
                style |= {"ms": 6 if i else 11, "mfc": "none", "label": written(name)}
            else:
                style = {"marker": "|", "color": GREY, "ms": 11, "label": label("a candidate")}
            chances = [row[column] for row in readings[:ACTIONS_SHOWN]]
            marks = axes.plot(chances, rows + 0.2, ls="", mew=1.5, **style)
            if name_each or i == 0:
                handles += marks
        axes.set_yticks(rows, actions)
        axes.set_xlabel(label('chance of "{outcome}"', outcome=written(outcome)))
        axes.set(xlim=(-0.05, 1.05), ylim=(len(shown) - 0.4, -0.5))
        figure.legend(handles=handles, loc="lower center", ncols=2)

    caption = tr(
        "The fitted chance of one outcome for each action, with its 95% interval, beside what the "
        "written candidates say."
    )
    caption += _left_out_note(len(shown), len(fit))
    title = tr("What the log says that each action does")
    return Picture("fit.png", title, caption, 1.9 + 0.45 * len(shown), draw)
