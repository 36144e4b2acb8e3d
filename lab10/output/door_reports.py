"""What all door reports share: settings, terms, tables, and outcomes and weights as text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from lab10.door.beliefs import leaders_of
from lab10.door.records import DoorRecord, Evidence, Observed, Row, Settings, goal_and_assumptions
from lab10.door.scenario import DOOR, GOAL_VALUE, Prediction, prediction_text
from lab10.i18n import clauses, gloss, glossed, listed, msgid, sentences, tr
from lab10.output.blocks import (
    Block,
    Heading,
    Note,
    Point,
    Points,
    Report,
    Table,
    point,
    run_line,
    table,
)
from lab10.output.wording import percent, setting_text

CANDIDATES_IN_CELL = 3  # more do not fit in one cell of a table
SETTINGS_IN_TITLE = ("noise", "assumed_noise", "prior", "assume_fixed", "adjust_for")
PHASES = {
    "shared_history": msgid("shared history"),
    "intervention": msgid("intervention"),
    "next_goal_action": msgid("next action"),
    "probe": msgid("probe"),
    "chosen": msgid("your action"),
}
DOOR_OUTCOMES = (msgid("open"), msgid("closed"))
POSITIONS = {"near": msgid("near"), "far": msgid("far")}

Namer = Callable[[str], str]


def get_gloss_scope(record: DoorRecord) -> str:
    """The prefix of the scenario's words in the catalogue. A user's own has one with no entries.

    A scenario counts as a shipped example if it has that name, and only words of that example.
    """
    if record["settings"]["built_in_door"]:
        return ""
    scenario = record["settings"]["scenario"]
    words = *scenario["candidates"], *scenario["actions"], *scenario["outcomes"]
    scope = f"{scenario['name']}.toml: "
    return scope if all(gloss(scope + word) for word in words) else "user: "


def namer(record: DoorRecord) -> Namer:
    """Return a function that writes a name in a sentence. A user's own names get no translation."""
    return partial(glossed, scope=get_gloss_scope(record))


def get_scenario_name(record: DoorRecord) -> str:
    settings = record["settings"]
    return (
        tr("The door") if settings["built_in_door"] else namer(record)(settings["scenario"]["name"])
    )


def with_settings(report: Report, **defaults: object) -> Report:
    """Name the settings that differ from their defaults. The main ones go in the title too.

    A record does not say what a scenario file held before it was changed. So for a scenario of
    the user's own, the defaults are equal weights and no costs.
    """
    settings = cast(DoorRecord, report.record)["settings"]
    scenario, is_door = settings["scenario"], settings["built_in_door"]
    prior, costs = scenario["prior"], DOOR.costs if is_door else {}
    # As in the option --prior, the candidates that are not named share the rest.
    shared, _ = Counter(reversed(prior.values())).most_common(1)[0]
    values = {**settings, **report.record, "assumed_noise": scenario["noise"]}
    is_partial = is_door and len(prior) < len(DOOR.prior)  # `controller_episode` allows that
    values["prior"] = _pairs({name: w for name, w in prior.items() if w != shared or is_partial})
    values["costs"] = _pairs({a: c for a, c in scenario["actions"].items() if c != costs.get(a, 0)})
    usual = {"noise": 0, "assumed_noise": settings["noise"], "prior": "", "costs": "", "seed": 0}
    usual |= {"assume_fixed": None, "adjust_for": None}
    changed = {
        key: _setting(key, values[key])
        for key, default in (usual | defaults).items()
        if values.get(key) not in (default, None)
    }
    title = report.title
    if brief := clauses(changed[key] for key in SETTINGS_IN_TITLE if key in changed):
        title = tr("{title} ({settings})", title=title, settings=brief)
    sentence = tr("Settings: {settings}.", settings=clauses(changed.values())) if changed else ""
    return replace(report, title=title, changed=sentence)


def _setting(key: str, value: object) -> str:
    name = gloss(key) or key.replace("_", " ")
    return name if value is True else f"{name} {setting_text(value)}"


def _pairs(numbers: Mapping[str, float]) -> str:
    return first_few(f"{name}={number:g}" for name, number in numbers.items())


def candidate_terms(record: DoorRecord) -> Note:
    terms = tr(
        "The agent, or controller, has a list of explanations, called candidates. It gives each a "
        "weight from 0 to 1: how far it believes it."
    )
    noise = tr("Noise is the chance that its sensor lies, and reports a wrong outcome.")
    is_noisy = record["settings"]["noise"] or record["settings"]["scenario"]["noise"]
    return Note(sentences([terms, noise]) if is_noisy else terms)


def run_terms() -> Note:
    terms = tr(
        "A run takes any fixed first steps (the shared history), then a test (the intervention), "
        "then the action that looks best. Uncertainty is in bits: a coin toss has 1 bit."
    )
    return Note(terms)


def belief_sentence(belief: Mapping[str, float], named: Namer) -> str:
    """Say which candidate is ahead, if any is."""
    leaders = list(map(named, leaders_of(belief)))
    if len(leaders) > 1:
        return tr("The evidence leaves a tie: {names}.", names=first_few(leaders))
    if sum(map(bool, belief.values())) == 1:
        return tr('The only explanation left is "{name}".', name=leaders[0])
    share = percent(min(max(belief.values()), 0.99999))  # never 100%: another candidate is left
    return tr('The likeliest explanation is "{name}", at {share}.', name=leaders[0], share=share)


def describe_excluded(names: Iterable[str], named: Namer) -> str:
    return tr(
        "Everything seen fits {names}, but the prior gave that a weight of 0. Bayes' rule only "
        "multiplies, so no evidence can revive it.",
        names=first_few(map(named, names)),
    )


def limit_point(candidates: Iterable[str]) -> Point:
    return point(
        "Limit",
        "A weight of 1 holds only among the listed candidates ({names}). The real mechanism could "
        "be one that nobody listed.",
        names=first_few(candidates),
    )


# Tables


def step_table(
    rows: Sequence[Row], named: Namer, lies: Sequence[int] = (), states: Sequence[str] = ()
) -> Table:
    """If the state changes, the real state and the propagated weights replace the predictions."""
    names, lines = rows[0]["predictions"], []
    too_many = len(names) > CANDIDATES_IN_CELL
    weights = partial(leading_weights, named=named) if too_many else all_weights
    for number, row in enumerate(rows, 1):
        step = [f"{number}. {tr(PHASES[row['phase']])}", named(row["action"])]
        seen = observation_text(row["observation"], named) + tr(" (lie)") * (number in lies)
        result = [seen, weights(row["belief_after"])]
        if states:
            step.append(named(states[number - 1]))
            result.append(weights(row.get("belief_next", row["belief_after"])))
        elif not too_many:
            step.append(" / ".join(outcome_text(p, named) for p in row["predictions"].values()))
        lines.append(step + result)
    header = msgid("Step|Action|Predicted ({names})|Observed|Weights after")
    if states:
        header = msgid("Step|Action|Real state|Observed|Weights ({names})|Propagated")
    elif too_many:
        header = msgid("Step|Action|Observed|Leading weights after")
    return table(
        header, lines, names=tr("the leaders") if too_many else " / ".join(map(named, names))
    )


def action_table(record: DoorRecord, evidence: Evidence) -> Table:
    rows = action_rows(record, evidence)
    return table("Action|Cost|Expected bits, before the intervention", rows)


def action_rows(record: DoorRecord, evidence: Evidence) -> Iterator[list[str]]:
    bits, named = evidence["candidate_information_bits"], namer(record)
    for action, cost in record["identity"]["action_costs"].items():
        yield [named(action), f"{cost:.6}", f"{bits[action]:.3}" if bits else "-"]


def build_scenario_blocks(record: DoorRecord) -> list[Block]:
    """State the conditions under which a result holds."""
    settings, named, rows = record["settings"], namer(record), []
    scenario, (goal, assumptions) = settings["scenario"], goal_and_assumptions(settings)
    costs = listed(f"{named(action)} {cost:.6}" for action, cost in scenario["actions"].items())
    points = [
        (tr("Assumptions"), sentences(assumptions)),
        point("Costs", "{names}.", names=costs),
        *_describe_payoffs(settings, named),
    ]
    if "goal" in record["identity"]:  # the goal is that of an episode, so a study has none
        untrained = tr(
            "{count}. Feedback moves the weights; what each candidate predicts is written in "
            "advance.",
            count=record["identity"]["trained_parameters"],
        )
        points = [(tr("Goal"), goal), *points, (tr("Trained parameters"), untrained)]
    for name, prior in scenario["prior"].items():
        predictions = predictions_text(scenario["candidates"][name], named)
        rows.append([named(name), weight_text(prior), predictions])
    tables = [table("Candidate|Prior|Predicts", rows)]
    if transitions := scenario.get("transitions"):
        changes = ([named(name), predictions_text(t, named)] for name, t in transitions.items())
        tables.append(table("State|Next state; any other action keeps it", changes))
    return [Heading(tr("The scenario")), Points(points), *tables, *run_line(record)]


def _describe_payoffs(settings: Settings, named: Namer) -> Iterator[Point]:
    scenario = settings["scenario"]
    if "payoffs" not in scenario:
        return
    payoffs = dict(scenario["payoffs"])
    if goal := scenario["goal"]:  # a plan may give the goal another value than the scenario does
        given = settings.get("goal_value")
        payoffs[goal] = payoffs.get(goal, GOAL_VALUE) if given is None else given
    if names := listed(f"{outcome_text(name, named)} {v:.10g}" for name, v in payoffs.items()):
        yield point("Payoffs", "{names}. Any other outcome pays 0.", names=names)
    if names := listed(outcome_text(name, named) for name in scenario["ends"]):
        yield point("Endings", "{names}. Nothing follows these.", names=names)


# Outcomes and weights as text


def outcome_text(prediction: Prediction, named: Namer = str) -> str:
    """Write a certain outcome, or the chances of several. A door's two are always translated."""
    if isinstance(prediction, dict):
        chances = {outcome_text(name, named): chance for name, chance in prediction.items()}
        return prediction_text(chances) if len(chances) > 1 else next(iter(chances))
    text = prediction_text(prediction)
    return tr(text) if text in DOOR_OUTCOMES else named(text)


def observation_text(seen: Observed, named: Namer = str) -> str:
    if "outcome" in seen:
        text = tr("no reading") if seen["outcome"] is None else outcome_text(seen["outcome"], named)
        return text + (tr(" (the run ends)") if seen.get("ended") else "")
    return listed([tr(POSITIONS[seen["position"]]), outcome_text(seen["door_open"])])


def predictions_text(by_action: Mapping[str, Prediction], named: Namer) -> str:
    predictions = (
        tr("{action} gives {outcome}", action=named(action), outcome=outcome_text(p, named))
        for action, p in by_action.items()
    )
    return clauses(predictions) or tr("none")


def all_weights(belief: Mapping[str, float] | None) -> str:
    return " / ".join(map(weight_text, belief.values())) if belief else "-"


def leading_weights(belief: Mapping[str, float] | None, named: Namer = str) -> str:
    if not belief:
        return "-"
    names = sorted((name for name in belief if belief[name]), key=belief.__getitem__, reverse=True)
    weights = (f"{named(name)} {weight_text(belief[name])}" for name in names)
    return first_few(weights, CANDIDATES_IN_CELL)


def weight_text(weight: float) -> str:
    """Write four digits, but never round up to 1.

    >>> weight_text(1.0), weight_text(0.9697986), weight_text(0.999999)
    ('1.0', '0.9698', '>0.9999')
    """
    return ">0.9999" if 0.9999 < weight < 1 else f"{weight:.4}"


def first_few(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    if len(items) <= most:
        return listed(items)
    return tr("{listed}, and {count} more", listed=listed(items[:most]), count=len(items) - most)
