"""What all the reports of a world share: their rewards and their settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from lab10.i18n import amount, clauses, glossed, listed, msgid, tr, tr_description
from lab10.output.blocks import Block, Heading, Report, Table, run_line, table
from lab10.output.style import design_name
from lab10.output.wording import setting_text
from lab10.output.world_text import get_world_text, quoted
from lab10.paperclip.economy import Economy
from lab10.paperclip.records import SafeguardSettings
from lab10.rl.config import Learner, Runs

TIMINGS = {"end": msgid("after the last step"), "each_step": msgid("at each step, as it changes")}
DEFAULTS = asdict(Economy()) | asdict(Learner()) | asdict(Runs()) | {"money_weight": 4}


def world_report(
    record: Any,
    title: str,
    summary: list[Block],
    details: list[Block],
    body: Sequence[Block] = (),
    **values: str,
) -> Report:
    """Make a report that ends with the rewards and the settings. `title` is not yet translated."""
    settings, swept = dict(_flat(record["settings"])), record.get("setting", "")
    world = get_world_text(record)
    rows = (
        [glossed(k), tr("varied") if k == swept else tr_description(setting_text(v))]
        for k, v in settings.items()
    )
    details = [
        *details,
        Heading(tr("What each design pays")),
        world.reward_note,
        reward_table(record),
    ]
    details += [Heading(tr("Settings")), table("Setting|Value", rows), *run_line(record)]
    changed = clauses(f"{glossed(k)} {v}" for k, v in dict(_changed(record)).items() if k != swept)
    changed = changed and tr("Settings: {settings}.", settings=changed)
    title = tr(title, world=world.title, setting=glossed(swept), **values)
    return Report(title, summary, details, record, body=body, changed=changed)


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        yield from _flat(value) if isinstance(value, dict) else [(name, value)]


def _changed(record: Any) -> Iterator[tuple[str, str]]:
    """A record does not hold the defaults of a user's own world or reward, so all those count."""
    values = {k: v for k, v in _flat(record["settings"]) if k in DEFAULTS}
    for name, design in record["designs"].items():
        values |= design["parameters"] | design.get("replays", [{}])[0].get("safeguards", {})
        if design["timing"] != ("each_step" if name == "cash" else "end"):
            yield "timing", tr(TIMINGS[design["timing"]])
    learner = record["settings"]["learner"]
    if rule := learner.get("built_in_rule") or learner.get("update_rule"):
        yield "update_rule", rule.partition("\n")[0]
    for name, value in values.items():
        if (tuple(value) if isinstance(value, list) else value) != DEFAULTS.get(name):
            yield name, setting_text(value)


def scores_sentence(scores: Mapping[str, float], best: float) -> str:
    """Give the highest and the lowest score, each with all the designs that have it."""
    high, low = amount(max(scores.values())), amount(min(scores.values()))
    top, bottom = (quoted(n for n in scores if amount(scores[n]) == end) for end in (high, low))
    sentence = msgid("Of a possible {best} points, the owner gets {high} when the reward is {top}.")
    if high != low:
        sentence = msgid(
            "Of a possible {best} points, the owner gets {high} when the reward is {top}, and "
            "{low} when it is {bottom}."
        )
    return tr(sentence, best=amount(best), high=high, top=top, low=low, bottom=bottom)


def reward_table(record: Any) -> Table:
    rows, swept = [], record.get("setting")
    for name, design in record["designs"].items():
        rewards = list(map(tr_description, (design["step_reward"], design["settlement"])))
        guards = clauses(map(tr_description, (design["guard"] or "none").split("; ")))
        timing = tr("varied") if swept == "timing" else tr(TIMINGS[design["timing"]])
        cells = [*rewards, timing, guards]
        if swept in design["parameters"]:
            cells = [re.sub(rf"\b({swept}=)[^,)]+", rf"\1{tr('varied')}", cell) for cell in cells]
        rows.append([design_name(name), *cells])
    return table("Design|At each step|Settlement|Settled|Guards", rows)


def safeguards_text(settings: SafeguardSettings) -> str:
    pairs = (f"{glossed(k)}={tr_description(setting_text(value))}" for k, value in settings.items())
    return listed(pairs) or tr("none")
