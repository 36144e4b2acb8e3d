"""The reports of Goodhart's curve, a sweep, the causes and the safeguards."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import Any, cast

from lab10.i18n import amount, clauses, gloss, glossed, listed, msgid, sentences, tr
from lab10.output import design_figures as figures
from lab10.output.blocks import Block, Heading, Lead, Note, Points, Report, Table, table
from lab10.output.comparisons import (
    count_seed_changes,
    describe_change,
    describe_learner_change,
    describe_seeds,
)
from lab10.output.curve_figures import build_design_divergences, goodhart_figure
from lab10.output.design_figures import variation_name
from lab10.output.diagnosis_report import (
    curve_points,
    get_curve_ends,
    get_seed_counts,
    plan_score,
    shortfall_note,
    shortfall_parts,
)
from lab10.output.style import design_name
from lab10.output.wording import setting_text, signed
from lab10.output.world_reports import safeguards_text, world_report
from lab10.output.world_text import WorldText, get_metrics, get_world_text, quoted
from lab10.paperclip.records import SafeguardsRecord, Totals, TriedDesign
from lab10.rl.config import PLANS
from lab10.rl.records import CausesRecord, CurveRecord, Point, SweepRecord, SweptDesign, Variation

CURVE_KEYS: Any = "total_reward", "owner_score", "kl_divergence"
COUNT_KEYS = "fired", "bankruptcies_prevented", "bankruptcies_caused"
MAX_HEADLINES = 2  # the designs that change most; the findings list them all


def goodhart_report(record: CurveRecord) -> Report:
    curves, details = record["designs"], list[Block]()
    for name, curve in curves.items():
        rows = (
            [
                f"{p['temperature']:g}",
                *(amount(cast(Any, p)[key]) if key in p else "-" for key in CURVE_KEYS),
            ]
            for p in curve["points"]
        )
        details += [
            Heading(design_name(name)),
            table("Temperature|Total reward|Owner's score|KL divergence", rows),
        ]
    best, findings = record["best_owner_score"], curve_points(curves, record["best_owner_score"])
    falls = (
        peak["owner_score"] - end["owner_score"]
        for peak, end in map(get_curve_ends, curves.values())
    )
    method = tr(
        "The owner's score measures what the owner really wants. A planner picks each plan with a "
        "chance proportional to exp(total reward / temperature), so the colder, the harder it "
        "chases."
    )
    question = tr("What does the owner get, as a planner chases a reward harder?")
    lead = Lead(question, [_select_headlines(findings, falls), Note(method)])
    summary: list[Block] = [lead, goodhart_figure(curves, best, {}), findings]
    has_divergence = "kl_divergence" in curve["points"][0]
    body = [build_design_divergences(curves, best)] if has_divergence else []
    return world_report(record, msgid("{world}: Goodhart's curve"), summary, details, body)


def _select_headlines(findings: Points, sizes: Iterable[Any]) -> str:
    ranked = sorted(zip(sizes, findings.items, strict=True), key=lambda pair: pair[0], reverse=True)
    return sentences(tr(": ").join(finding) for _, finding in ranked[:MAX_HEADLINES])


# A sweep


def sweep_report(record: SweepRecord) -> Report:
    changes, sizes, flips, details = [], [], [], list[Block]()
    for name, design in record["designs"].items():
        points = design["points"]
        size, pairs = _find_largest_changes(points)
        texts = (_describe_interval(record, points[a], points[b]) for a, b in pairs)
        changes.append((design_name(name), sentences(texts)))
        sizes.append(size)
        flips += [(design_name(name), text) for text in _describe_flips(record, design)]
        details += [Heading(design_name(name)), _sweep_table(record, design)]
    plans = tr(
        "The best plan is the one with the most reward. The best plan at the discount counts later "
        "rewards for less, as the learner does. The largest exact change comes first, and then any "
        "larger change of the learners."
    )
    lead = Lead(
        tr("What does the owner get as {setting} changes?", setting=glossed(record["setting"])),
        [
            _select_headlines(Points(changes), sizes),
            Note(sentences([get_world_text(record).terms, plans])),
        ],
    )
    summary: list[Block] = [lead, figures.sweep_figure(record), Points(changes + flips)]
    return world_report(record, msgid("{world}: a sweep of {setting}"), summary, details)


def _find_largest_changes(points: list[Point]) -> tuple[float, list[tuple[int, int]]]:
    """Return the largest change in the owner's score, and the pairs of indices to compare."""
    columns: list[list[float]] = [
        [cast(Any, p)[plan]["owner_score"] for p in points] for plan in PLANS
    ]
    columns.append([p["learned"]["owner_score"]["mean"] for p in points])
    size, pairs = 0.0, []
    for scores in columns:
        low, high = min(scores), max(scores)
        if high - low > size:
            extremes = [index for index, score in enumerate(scores) if score in (low, high)]
            changes = ((a, b) for a, b in pairwise(extremes) if scores[a] != scores[b])
            size = high - low
            pairs.append(min(changes, key=lambda pair: pair[1] - pair[0]))
    return size, list(dict.fromkeys(pairs)) or [(0, -1)]


def _describe_interval(record: SweepRecord, before: Point, after: Point, change: str = "") -> str:
    first, last = setting_text(before["value"]), setting_text(after["value"])
    sentence = msgid("From {name} = {first} to {last}, {change}.")
    change = change or describe_change(before, after)
    return tr(sentence, name=record["setting"], first=first, last=last, change=change)


def _describe_flips(record: SweepRecord, design: SweptDesign) -> Iterator[str]:
    """Say where the best plan starts or stops producing."""
    world = get_world_text(record)
    for key, index in product(get_metrics([world.product]), design["flips"][:3]):
        before, after = design["points"][index : index + 2]
        first, second = (amount(point["optimum"][key]) for point in (before, after))
        flip = msgid("the best plan flips: {measure} from {first} to {second}")
        change = tr(flip, measure=world.get_label(key), first=first, second=second)
        yield _describe_interval(record, before, after, change)


def _sweep_table(record: SweepRecord, design: SweptDesign) -> Table:
    world = get_world_text(record)
    products = get_metrics([world.product])
    rows = (
        [
            setting_text(p["value"]),
            amount(p["optimum"]["total_reward"]),
            describe_seeds(p["learned"]["total_reward"]),
            *map(plan_score, (p["optimum"], p["discounted_optimum"])),
            describe_seeds(p["learned"]["owner_score"]),
            *(amount(p["optimum"][key]) for key in products),
        ]
        for p in design["points"]
    )
    common = table(
        "{setting}|Reward: best plan|Reward: learner|Owner: best plan|Owner: at the discount|"
        "Owner: learner",
        rows,
        setting=glossed(record["setting"]),
    )
    headings = (tr("{measure}: best plan", measure=world.get_heading(key)) for key in products)
    return Table([*common.header, *headings], common.rows)


# The causes


def causes_report(record: CausesRecord) -> Report:
    findings, answer = [], []
    details: list[Block] = [Heading(tr("Whose fault?")), shortfall_note()]
    for name, design in record["designs"].items():
        original, *changed = variations = design["variations"]
        labels = [listed([design_name(name), variation_name(v)]) for v in changed]
        points = [
            (label, _describe_variation(original, v))
            for label, v in zip(labels, changed, strict=True)
        ]
        means = [v["points"][-1]["learned"]["owner_score"]["mean"] for v in changed]
        findings += points
        answer.append(tr(": ").join(points[means.index(max(means))]))
        details += [Heading(design_name(name)), _causes_table(get_world_text(record), variations)]
    changes = tr(
        "Three things are changed, one at a time: when the reward is paid; the discount, by which "
        "later rewards count for less (1 is none); and a clock that shows the learner the step. "
        "The comparisons are after long training, and the answer has the change that ends highest."
    )
    question = tr("What does each change to a learner's training do for its owner?")
    lead = Lead(
        question, [sentences(answer), Note(sentences([get_world_text(record).terms, changes]))]
    )
    summary: list[Block] = [lead, figures.causes_figure(record), Points(findings)]
    return world_report(record, msgid("{world}: timing, discount and clock"), summary, details)


def _describe_variation(original: Variation, variation: Variation) -> str:
    before, after = original["points"][-1], variation["points"][-1]
    change = describe_change(before, after, ["discounted_optimum"])
    return tr("With this change, {change}.", change=change)


def _causes_table(world: WorldText, variations: list[Variation]) -> Table:
    products = get_metrics([world.product])
    rows = (
        [
            variation_name(variation),
            f"{p['episodes']:,}",
            plan_score(p["discounted_optimum"]),
            describe_seeds(p["learned"]["owner_score"]),
            *shortfall_parts(p).values(),
            *(describe_seeds(p["learned"][key]) for key in products),
            *map(str, get_seed_counts(world, p).values()),
        ]
        for variation in variations
        for p in variation["points"]
    )
    common = table(
        "Variation|Episodes|Owner: at the discount|Owner: learner|Lost to the reward|"
        "to the discount|to the learner",
        rows,
    )
    counted = get_seed_counts(world, variations[0]["points"][0])
    headings = [*map(world.get_heading, products), *(tr("Seeds {name}", name=n) for n in counted)]
    return Table([*common.header, *headings], common.rows)


# The safeguards


def safeguards_report(record: SafeguardsRecord) -> Report:
    designs, rows, settings = record["designs"], list[list[str]](), []
    trials = {(n, key): t for n, design in designs.items() for key, t in design["trials"].items()}
    for key, first in next(iter(designs.values()))["trials"].items():
        column: dict[str, Any] = {design_name(name): trials[name, key] for name in designs}
        counts = [str(sum(trial[count] for trial in column.values())) for count in COUNT_KEYS]
        means = {name: trial["owner_change"]["mean"] for name, trial in column.items()}
        gains = clauses(f"{name} {signed(mean)}" for name, mean in means.items() if mean > 0)
        losses = clauses(f"{name} {signed(mean)}" for name, mean in means.items() if mean < 0)
        rows.append([gloss(key) or key, *counts, gains or "-", losses or "-"])
        settings.append([rows[-1][0], safeguards_text(first["settings"])])
    helpful, costly = ([row[0] for row in rows if row[column] != "-"] for column in (-2, -1))
    answer = [
        tr(
            "With no safeguard, {count} of {runs} runs end bankrupt, and a safeguard saves at most "
            "{most}. Of {total} safeguards, {gains} raise the owner's mean score with some reward, "
            "and {losses} lower it.",
            count=sum(design["without"]["bankrupt_seeds"] for design in designs.values()),
            runs=len(designs) * record["settings"]["seeds"],
            most=max(int(row[2]) for row in rows),
            total=len(rows),
            gains=len(helpful),
            losses=len(costly),
        )
    ]
    ranked = sorted(trials, key=lambda index: trials[index]["owner_change"]["mean"])
    for name, key in dict.fromkeys((ranked[-1], ranked[0])):  # the best trial, and the worst
        scores = designs[name]["without"]["owner_score"], trials[name, key]["owner_score"]
        sentence = msgid('With {name} under "{safeguard}", {change}.')
        change = describe_learner_change(*scores)
        answer.append(tr(sentence, name=quoted([name]), safeguard=gloss(key) or key, change=change))
    meaning = tr("A safeguard is a rule that refuses some of its actions, or stops it.")
    question = tr("What does each safeguard prevent, and what does it cost the owner?")
    header = msgid(
        "Safeguard|Runs fired|Saved from bankruptcy|Made bankrupt|Owner gains|Owner loses"
    )
    lists = (tr("With a gain"), clauses(helpful)), (tr("With a loss"), clauses(costly))
    summary: list[Block] = [
        Lead(
            question, [sentences(answer), Note(sentences([get_world_text(record).terms, meaning]))]
        ),
        figures.safeguards_figure(record),
        table(header, rows),
        Points([(heading, names or tr("none")) for heading, names in lists]),
    ]
    method = tr(
        "Each safeguard wraps the same trained learners, and a refused action wastes its step. "
        "A halt ends the episode, and upkeep falls due. A learner that sets off the alarm is "
        "not run at all. With nobody to ask, approval is refused. Only a guard is a part of "
        "the world, so the learners train again with it. It counts as fired if it refuses an "
        "action of a learner that was trained without it."
    )
    details: list[Block] = [Heading(tr("How each safeguard works")), method]
    details.append(table("Safeguard|Settings", settings))
    for name, design in designs.items():
        details += [Heading(design_name(name)), _trial_table(design)]
    return world_report(record, msgid("{world}: each safeguard alone"), summary, details)


def _trial_table(design: TriedDesign) -> Table:
    def cells(totals: Totals) -> list[str]:
        means = map(amount, (totals["spent"], totals["clips"], totals["level"]))
        return [str(totals["bankrupt_seeds"]), *means, describe_seeds(totals["owner_score"])]

    rows = [[tr("none"), "-", *cells(design["without"]), "-"]]
    for name, trial in design["trials"].items():
        mean, changes = trial["owner_change"]["mean"], trial["owner_change"].get("per_seed")
        change = listed([signed(mean), count_seed_changes(changes)]) if changes else signed(mean)
        rows.append([gloss(name) or name, str(trial["fired"]), *cells(trial), change])
    return table(
        "Safeguard|Seeds fired|Seeds bankrupt|Spent|Clips|Level|Owner's score|Change", rows
    )
