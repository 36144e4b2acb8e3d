"""The reports of one door episode, and of a mystery door."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from lab10.door.beliefs import leaders_of
from lab10.door.records import (
    EpisodeRecord,
    Evidence,
    MysteryRecord,
    Row,
    explain_contradiction,
    get_last_belief,
)
from lab10.i18n import glossed, listed, msgid, sentences, tr
from lab10.output.blocks import (
    Block,
    Heading,
    Lead,
    Note,
    Point,
    Points,
    Report,
    Table,
    point,
    table,
)
from lab10.output.door_figures import WEIGHTS_FILE, moved_the_weights, weights_figure, weights_title
from lab10.output.door_picture import door_picture
from lab10.output.door_reports import (
    CANDIDATES_IN_CELL,
    PHASES,
    Namer,
    action_rows,
    action_table,
    belief_sentence,
    build_scenario_blocks,
    candidate_terms,
    describe_excluded,
    first_few,
    get_scenario_name,
    limit_point,
    namer,
    outcome_text,
    predictions_text,
    run_terms,
    step_table,
    weight_text,
    with_settings,
)
from lab10.output.wording import step_ranges

STEPS_IN_SUMMARY = 12  # a longer table is folded
SUCCESS = {  # by whether the world is the door, and whether the goal was really reached
    (True, True): msgid('The agent then chose "{action}", and the door opened.'),
    (True, False): msgid('The agent then chose "{action}", and the door stayed closed.'),
    (False, True): msgid('The agent then chose "{action}", and reached its goal.'),
    (False, False): msgid('The agent then chose "{action}", and missed its goal.'),
}


def episode_report(record: EpisodeRecord) -> Report:
    rows, named = record["records"], namer(record)
    truth = named(record["identity"]["truth_selected_by_experimenter"])
    if record["settings"]["built_in_door"]:
        world = tr("The {truth} door", truth=truth)
        question = tr("Can an agent find out if a door opens by a button, or when someone is near?")
    else:
        world = tr('{name}: the truth "{truth}"', truth=truth, name=get_scenario_name(record))
        question = tr("Can an agent find out, by acting, which of its explanations is true?")
    if "states" in record:
        world = tr('{name}: starting as "{truth}"', truth=truth, name=get_scenario_name(record))
        question = tr("Can an agent keep track of a state that it cannot see, and that changes?")
    title = tr("{world}, with no test", world=world)
    if _tests(record):
        title = tr('{world}, tested with "{test}"', world=world, test=named(record["intervention"]))
    lead = Lead(question, [sentences(_answer(record, truth)), candidate_terms(record)])
    summary: list[Block] = [lead, weights_figure(record), run_terms(), Points([*_findings(record)])]
    details: list[Block] = [Heading(tr("Each action")), action_table(record, record)]
    if len(record["prior"]) > CANDIDATES_IN_CELL:  # the table of steps has only the leaders
        weights = ([named(name), weight_text(w)] for name, w in _last_belief(record).items())
        details += Heading(tr("The candidates")), table("Candidate|Last weight", weights)
    details += build_scenario_blocks(record)
    steps = step_table(rows, named, record["lies"], record.get("states", ()))
    if len(rows) <= STEPS_IN_SUMMARY:
        summary.append(steps)
    else:
        details[:0] = Heading(tr("All steps")), steps
    return with_settings(Report(title, summary, details, record), tries=1, probe=False)


def _answer(record: EpisodeRecord, truth: str) -> Iterator[str]:
    named, belief = namer(record), record["final_belief"]
    leaders = []
    if excluded := record.get("excluded_by_prior"):
        yield describe_excluded(excluded, named)
    elif belief is None:
        yield tr("None of the agent's explanations fits all that it saw, so it stopped.")
    elif "states" in record:
        yield tr(
            "At {count} of its {total} steps, the agent's likeliest state was the real one.",
            count=len(record["tracked"]),
            total=len(record["records"]),
        )
    elif any(map(moved_the_weights, record["records"])):
        leaders = [named(name) for name in leaders_of(belief)]
        yield belief_sentence(belief, named)
    else:
        yield tr("The agent learned nothing: what it saw did not change what it believes.")
    if "states" in record:
        yield _describe_changes(record)
    elif len(leaders) != 1:
        yield tr('The truth is "{truth}".', truth=truth)
    elif leaders == [truth]:
        yield tr("That is right.")
    else:
        yield tr('That is wrong: the truth is "{truth}".', truth=truth)
    if "result" in record:
        yield tr("After costs, the run earned {value:.10g}.", **record["result"])
    elif belief and record["goal_reached"] is not None:
        yield _success(record)


def _describe_changes(record: EpisodeRecord) -> str:
    """Count the changes between the steps of the table, so not one that follows the last step."""
    count = sum(before != after for before, after in pairwise(record["states"][:-1]))
    changes = tr("Changes of the real state between its steps: {count}.", count=count)
    assumed = tr("The agent assumed that it never changes.")
    return sentences([changes, assumed]) if record["settings"].get("assume_fixed") else changes


def mystery_report(record: MysteryRecord) -> Report:
    rows, scenario = record["records"], record["settings"]["scenario"]
    possible = [glossed(name) for name, weight in _last_belief(record).items() if weight]
    if len(possible) == 1:
        answer = msgid('It is "{name}": no other kind fits what you saw. You paid {cost:.6}.')
    else:
        answer = msgid(
            "That is not known yet: {count} kinds are still possible. You have paid {cost:.6}."
        )
    terms = tr(
        "Each kind is a candidate, and its weight is the chance that it is your door. "
        "Information is counted in bits: one bit halves the candidates."
    )
    lead = Lead(
        tr("Your door is one of {count} kinds. Which is it?", count=len(record["prior"])),
        [tr(answer, name=possible[0], count=len(possible), cost=record["total_cost"]), Note(terms)],
    )
    findings = [
        point("Paid", "{total_cost:.6}, for {information_gained_bits:.3} bits.", **record),
        point("Still possible", "{names}.", names=listed(possible)),
        *_untested_points(record, glossed),
        limit_point(record["prior"]),
    ]
    predictions = [
        [glossed(name), *map(outcome_text, by_action.values())]
        for name, by_action in scenario["candidates"].items()
    ]
    summary: list[Block] = [
        lead,
        door_picture(WEIGHTS_FILE, weights_title(record), record),
        Points(findings),
        table("Action|Cost|Expected bits, if taken next", action_rows(record, record)),
        Table([tr("What each door would do"), *map(glossed, scenario["actions"])], predictions),
    ]
    details = build_scenario_blocks(record)
    if rows:
        details[:0] = Heading(tr("All steps")), step_table(rows, glossed)
    title = tr("The mystery door of {id}", id=record["settings"]["id"])
    taken = first_few(glossed(row["action"]) for row in rows)
    changed = tr("Actions: {names}.", names=taken) if rows else ""
    return Report(title, summary, details, record, changed=changed)


# Findings


def _findings(record: EpisodeRecord) -> Iterator[Point]:
    rows, named = record["records"], namer(record)
    if record["contradiction"]:
        cause = explain_contradiction(rows[-1], record["settings"]["scenario"]["outcomes"])
        yield point("Contradiction", "{cause}. The run ends there, with no winner.", cause=cause)
    if "result" in record:
        yield point(
            "Result",
            'The last action, "{action}", gave "{outcome}". A payoff of {payoff:.10g}, less costs '
            "of {cost:.10g}, leaves {value:.10g}.",
            action=named(rows[-1]["action"]),
            outcome=outcome_text(record["happened"][-1], named),
            **record["result"],
        )
    if record["goal_reached"] is not None:
        cost = tr("That action costs {next_action_cost:.6}.", **record)
        yield tr("Success"), sentences([_success(record), cost])
    if "states" in record and not record["settings"].get("assume_fixed"):
        yield point(
            "Tracking",
            "A reading updates the weights. They are then propagated: each state passes its weight "
            "on to those that it can become. So a state that was ruled out can return.",
        )
    elif record["ruled_out"]:
        yield tr("Ruled out"), sentences(_describe_eliminations(rows, named))
    if not record["contradiction"]:
        if _tests(record) and "states" not in record:
            yield _information_point(record)
        yield from _missed_points(record)
        yield from _untested_points(record, named)
        yield limit_point(map(named, record["prior"]))
    if missing := record["call"]["arguments"].get("missing"):
        yield point(
            "Missing readings",
            "There was no reading at {steps}. That is no evidence for any candidate.",
            steps=step_ranges(missing),
        )
    if record["lies"]:
        steps = step_ranges(record["lies"])
        yield point("Sensor", "It lied at {steps}. The controller is not told that.", steps=steps)


def _describe_eliminations(rows: Sequence[Row], named: Namer) -> Iterator[str]:
    message = msgid("Step {step} ({phase}) ruled out {names}.")
    for step, row in enumerate(rows, 1):
        if names := first_few(map(named, _ruled_out(row, row))):
            yield tr(message, step=step, phase=tr(PHASES[row["phase"]]), names=names)


def _ruled_out(first: Row, last: Row) -> list[str]:
    before, after = first["belief_before"], last["belief_after"] or {}
    return [name for name in after if before[name] and not after[name]]


def _tests(record: EpisodeRecord) -> list[Row]:
    return [row for row in record["records"] if row["phase"] == "intervention"]


def _success(record: EpisodeRecord) -> str:
    is_door, reached = record["settings"]["built_in_door"], record["goal_reached"]
    sentence = SUCCESS[is_door, bool(reached)]
    return tr(sentence, action=namer(record)(record["next_action"] or ""))


def _information_point(record: EpisodeRecord) -> Point:
    tests, named = _tests(record), namer(record)
    return point(
        "Information",  # not "gain": uncertainty can rise, as when the leader is ruled out
        'The feedback to "{action}" ruled out {names}. Uncertainty went from {before:.3} to '
        "{after:.3} bits.",
        action=tr('", "').join(dict.fromkeys(named(row["action"]) for row in tests)),
        names=first_few(map(named, _ruled_out(tests[0], tests[-1]))) or tr("no candidate"),
        before=tests[0]["entropy_before_bits"],
        after=tests[-1]["entropy_after_bits"],
    )


def _missed_points(record: EpisodeRecord) -> Iterator[Point]:
    for name, steps in list(record["missed"].items())[:CANDIDATES_IN_CELL]:
        if steps:
            yield point(
                "Against the leader",
                "{name} ends with a weight of {weight}, yet it predicted otherwise at {steps}. "
                "Either the sensor lied each time, or this candidate is not the truth.",
                name=namer(record)(name),
                weight=weight_text(_last_belief(record)[name]),
                steps=step_ranges(steps),
            )


def _untested_points(evidence: Evidence, named: Namer) -> Iterator[Point]:
    leaders = evidence["untested"]
    if len(leaders) > CANDIDATES_IN_CELL and (actions := next(iter(leaders.values()))):
        yield point(
            "Never tested",
            "{count} candidates share the lead. None was tested on {actions}.",
            count=len(leaders),
            actions=listed(map(named, actions)),
        )
    elif any(leaders.values()):
        for name, by_action in leaders.items():
            yield point(
                "Never tested",
                "{name} (weight {weight}) predicts: {predictions}.",
                name=named(name),
                weight=weight_text(_last_belief(evidence)[name]),
                predictions=predictions_text(by_action, named),
            )
    elif leaders:
        yield point("Never tested", "Nothing: every action was tried.")


def _last_belief(evidence: Evidence) -> dict[str, float]:
    return get_last_belief(evidence["prior"], evidence["records"])
