"""The reports of the door's studies: noise, planning, and a model learned from a log."""

from collections.abc import Iterator

from lab10.door.fitting import Breakdown, FitRecord, ImpossibleRows
from lab10.door.noise_study import NoiseRecord, NoiseResult
from lab10.door.planner import PlanRecord, Tree
from lab10.door.records import Settings
from lab10.door.scenario import GOAL_VALUE
from lab10.door.scenario_file import to_toml
from lab10.i18n import amount, clauses, listed, msgid, sentences, tr
from lab10.limits import MAX_GROUPS
from lab10.output.blocks import (
    Block,
    Heading,
    Lead,
    Note,
    Point,
    Points,
    Report,
    Table,
    Verbatim,
    point,
    table,
)
from lab10.output.door_figures import (
    POLICY_NAMES,
    fit_figure,
    get_main_outcome,
    noise_figure,
    policies_figure,
)
from lab10.output.door_reports import (
    Namer,
    belief_sentence,
    build_scenario_blocks,
    candidate_terms,
    describe_excluded,
    first_few,
    get_scenario_name,
    leading_weights,
    namer,
    outcome_text,
    weight_text,
    with_settings,
)
from lab10.output.wording import percent, span, with_interval

REFUTED_SHOWN = 5
TREE_MARK = "+- "  # plain ASCII, which shows in every console


def noise_report(record: NoiseRecord) -> Report:
    settings, findings, rows = record["settings"], [], []
    for result in record["controllers"]:
        label = tr("Assuming noise {assumed_noise:g}", assumed_noise=result["assumed_noise"])
        findings.append((label, sentences(_noise_sentences(result, settings))))
        for group in result["calibration"]:
            cells = f"{group['weight']:.3f}", f"{group['right']:.3f}", f"{group['steps']:,}"
            rows.append([f"{result['assumed_noise']:g}", *cells])
    question = tr(
        "If {share} of its readings are bad, how often is an agent sure, yet wrong?",
        share=percent(settings["noise"]),
    )
    answer = sentences(_noise_answer(result, settings) for result in record["controllers"])
    terms = Note(sentences([candidate_terms(record), tr("It is sure once a weight reaches 0.95.")]))
    summary: list[Block] = [Lead(question, [answer, terms]), noise_figure(record), Points(findings)]
    details: list[Block] = [
        Heading(tr("Calibration")),
        tr(
            "Each run starts from the prior, with no history, and takes the most informative "
            "action that cannot end the run, up to step {steps}. A candidate's prior weight is the "
            "share of runs in which it is the truth.",
            steps=settings["steps"],
        ),
        tr(
            "A controller is calibrated if, when it gives its leading candidate a weight of 0.9, "
            "that candidate is the truth nine times in ten. Each step of each run counts."
        ),
        table("Assumed noise|Mean weight of the leader|Share right|Steps counted", rows),
        *build_scenario_blocks(record),
    ]
    title = tr("{name}: how far can a sensor be trusted?", name=get_scenario_name(record))
    return with_settings(Report(title, summary, details, record), noise=0.1, steps=20, runs=1000)


def _noise_answer(result: NoiseResult, settings: Settings) -> str:
    who = tr("An agent that trusts every reading")
    if assumed := result["assumed_noise"]:
        who = tr("An agent that allows for {share} bad readings", share=percent(assumed))
    if not result["became_sure"]:
        return tr("{who} never becomes sure.", who=who)
    share = percent(result["sure_and_wrong"] / settings["runs"])
    return tr("{who} is sure and wrong in {share} of its runs.", who=who, share=share)


def _noise_sentences(result: NoiseResult, settings: Settings) -> Iterator[str]:
    if result["mean_steps_to_sure"] is None:
        yield tr("It is still not sure after step {steps}, in any run.", steps=settings["steps"])
    else:
        yield tr(
            "It becomes sure in {became_sure:,} of {runs:,} runs, on average at step {mean}. In "
            "{sure_and_wrong:,} of those it is then sure of the wrong candidate.",
            runs=settings["runs"],
            mean=amount(result["mean_steps_to_sure"]),
            **result,
        )
    if result["contradicted"]:
        yield tr(
            "In {contradicted:,} of the runs, a reading fits no candidate that is left.", **result
        )


def plan_report(record: PlanRecord) -> Report:
    settings, tree, named = record["settings"], record["tree"], namer(record)
    values = ([named(action), f"{value:.6g}"] for action, value in record["action_values"].items())
    lie = tr("If the run goes on after the name of an ending, the sensor lied.")
    tree_key = tr(
        "The plan's first steps, as a decision tree. Each branch has what is seen, its chance, "
        "and what to do then, with the value from there on. A branch that ends in ... goes on."
    )
    summary: list[Block] = [
        _plan_lead(record),
        policies_figure(record),
        Points([*_plan_findings(record)]),
        Note(tree_key),
        Verbatim("\n".join(_tree_lines(tree, settings["steps"], named)), hang_after=TREE_MARK),
        *([lie] if settings["scenario"].get("ends") and settings["scenario"]["noise"] else []),
        _policy_table(record, only_steps=settings["steps"]),
    ]
    details: list[Block] = [
        Heading(tr("Each first action")),
        table("First action|Value, with the best play after it", values),
        Heading(tr("Predicted and real")),
        tr(
            "Predicted totals are exact, over {beliefs:,} beliefs, from the prior and with no "
            "history. A real total is the mean of {runs:,} runs. Its range comes from the exact "
            "mean, variance and skew of a total, if the controller's scenario is right. A "
            "candidate's prior weight is the share of runs in which it is the truth. "
            "A payoff counts when it "
            "really happens, whatever the sensor says. The cautious rule takes the action with the "
            "best expected payoff. Information first takes the most informative action that cannot "
            "end the run, until a candidate has 95%, and is cautious from then on.",
            beliefs=record["beliefs"],
            runs=settings["runs"],
        ),
        _policy_table(record),
        *build_scenario_blocks(record),
    ]
    title = tr("{name}: does exploring pay?", name=get_scenario_name(record))
    report = Report(title, summary, details, record)
    return with_settings(report, steps=10, goal_value=GOAL_VALUE, runs=400)


def _plan_lead(record: PlanRecord) -> Lead:
    if record["at_once"]["plan_gain"] > 0:
        answer = msgid(
            "The best plan is worth {plan:.10g}. Deciding at once is worth only {rival:.10g}."
        )
    else:
        answer = msgid("No. Deciding at once is worth {rival:.10g}, and no plan does better.")
    terms = tr(
        "A plan is worth the payoffs that it can expect, less its costs. Its horizon is the number "
        "of steps that it has: here, {steps}. The cautious rule has no plan: it always takes the "
        "action with the best expected payoff.",
        **record["settings"],
    )
    if (discount := record["settings"]["scenario"].get("discount")) is not None:
        note = tr("Each step counts {discount:g} times the one before.", discount=discount)
        terms = sentences([terms, note])
    answer = tr(answer, plan=record["value"], rival=record["at_once"]["value"])
    return Lead(
        tr("Does it pay to explore: to take an action for what it teaches?"), [answer, Note(terms)]
    )


def _plan_findings(record: PlanRecord) -> Iterator[Point]:
    values, named = record["action_values"], namer(record)
    best = first_few(
        named(action) for action in values if values[action] == values[record["action"]]
    )
    worth = tr("It is worth {value:.6g}, and can start with: {names}.", names=best, **record)
    goal_value = record["settings"]["goal_value"]
    goal = [] if goal_value is None else [tr("Each goal pays {value:g}.", value=goal_value)]
    yield tr("The exact plan"), sentences([worth, *goal])
    yield point(
        "What testing is worth",
        'With no test, nothing is better than to decide on "{name}" at once and keep to it, which '
        "is worth {value:.6g}. Being free to test or wait first adds {plan_gain:.6g}.",
        name=named(record["at_once"]["action"]),
        **record["at_once"],
    )
    if record["pays_from"]:
        gain = tr("The plan beats the cautious rule first at a horizon of {pays_from}.", **record)
    else:
        gain = tr(
            "Up to a horizon of {steps}, the plan never beats the cautious rule.",
            **record["settings"],
        )
    yield tr("Looking ahead"), gain
    if any(
        runs["contradicted"] for policy in record["policies"].values() for runs in policy["real"]
    ):
        yield point(
            "Contradictions",
            "In some real runs, feedback fitted no candidate. Such a run ends there.",
        )


def _tree_lines(tree: Tree, steps_left: int, named: Namer, indent: str = "") -> Iterator[str]:
    """Yield the line of a node, then those of the branches below it."""
    endings, branches = tree.get("endings", {}), tree["branches"]
    can_go_on = steps_left > 1 and sum(ending["chance"] for ending in endings.values()) < 0.99999
    line = tr("{action}, value {value:.6g}", action=named(tree["action"]), value=tree["value"])
    yield line + (" ..." if can_go_on and not branches else "")

    def format_branch(outcome: str, chance: float) -> str:
        seen = {"outcome": outcome_text(outcome, named), "share": percent(chance)}
        return indent + TREE_MARK + tr("{outcome} ({share}): ", **seen)

    for number, (outcome, branch) in enumerate(branches.items(), 1):
        is_last = number == len(branches) and not endings
        lines = _tree_lines(branch, steps_left - 1, named, indent + ("   " if is_last else "|  "))
        yield format_branch(outcome, branch["chance"]) + next(lines)
        yield from lines
    for outcome, ending in endings.items():
        yield format_branch(outcome, ending["chance"]) + tr("the end, payoff {value:.6g}", **ending)


def _policy_table(record: PlanRecord, only_steps: int | None = None) -> Table:
    rows = []
    for name, policy in record["policies"].items():
        for runs in policy["real"]:
            if only_steps in (None, steps := runs["steps"]):
                bounds = span(runs["predicted_range"]) if "predicted_range" in runs else "-"
                values = f"{policy['predicted'][steps - 1]:.10g}", amount(runs["mean"]), bounds
                rows.append([tr(POLICY_NAMES[name]), str(steps), *values])
    steps, value = record["settings"]["steps"], record["at_once"]["value"]
    rows.append([tr("deciding at once"), str(steps), f"{value:.10g}", "-", "-"])
    return table("Policy|Steps|Predicted|Real mean|Its predicted 95% range", rows)


def fit_report(record: FitRecord) -> Report:
    rows, named = [], namer(record)
    for action, outcomes in record["fit"].items():
        for outcome, fitted in outcomes.items():
            chance = "-" if action in record["never_tried"] else with_interval(fitted)
            count = f"{fitted['count']:,}"
            rows.append([named(action), outcome_text(outcome, named), count, chance])
    findings = Points([*_fit_findings(record)])
    tables = (_breakdown_table(record, *item) for item in record.get("breakdowns", {}).items())
    summary = [_fit_lead(record), fit_figure(record), *tables, findings, *_score_blocks(record)]
    details: list[Block] = [
        Heading(tr("The fitted chances")),
        tr(
            "The fit adds 0.5 to each count, so that an outcome not yet seen is unlikely and not "
            "impossible. Each chance and its 95% interval come from the same Bayesian model. The "
            "fit is of what the sensor reported."
        ),
        table("Action|Outcome|Count|Chance", rows),
        *build_scenario_blocks(record),
    ]
    title = tr("{name}: a model learned from a log", name=get_scenario_name(record))
    fitted_file = {"fitted.toml": to_toml(record["fitted_scenario"]).encode()}
    return with_settings(Report(title, summary, details, record, lambda: fitted_file))


def _fit_lead(record: FitRecord) -> Lead:
    total, weights = len(record["fit"]), record["weights"]
    tried = total - len(record["never_tried"])
    size = tr("This log covers {tried} of {total} actions.", tried=tried, total=total)
    answer, named = [size], namer(record)
    for column, breakdown in record.get("breakdowns", {}).items():
        answer.append(_describe_breakdown(record, column, breakdown))
    if _is_confounded(record):
        answer.append(tr("So this log names no winner, until it is adjusted with --adjust-for."))
    elif weights:
        answer.append(belief_sentence(weights, named))
    elif excluded := _list_unrefuted(record):
        answer.append(describe_excluded(excluded, named))
    else:
        answer.append(tr("None of the written explanations fits it."))
    terms = tr(
        "The fit is the chance of each outcome, counted from the log; each number learned so is a "
        "trained parameter. The candidates are explanations that were written in advance."
    )
    question = tr("What can be learned from a log of past actions and their outcomes?")
    return Lead(question, [sentences(answer), Note(terms)])


def _is_confounded(record: FitRecord) -> bool:
    """Whether a column that was ignored reverses the ranking of two actions."""
    return not record.get("breakdowns", {}).keys().isdisjoint(record.get("ignored_columns", ()))


def _list_unrefuted(record: FitRecord) -> list[str]:
    return [name for name in record["candidate_scores"] if name not in record["refuted"]]


def _describe_breakdown(record: FitRecord, column: str, breakdown: Breakdown) -> str:
    named, adjusted = namer(record), breakdown["adjusted"]
    actions = sorted(adjusted, key=adjusted.__getitem__, reverse=True)[:2]
    message = msgid('Adjusted for "{column}", the rate of "{outcome}" is: {after}.')
    if column in record["ignored_columns"]:
        actions = breakdown["reversed"]
        message = msgid(
            'The ignored column "{column}" reverses the ranking. The rate of "{outcome}" is '
            "{before}; adjusted for that column, it is {after}."
        )
    before, after = (
        listed(f"{named(action)} {rates[action]:.1%}" for action in actions)
        for rates in (breakdown["before"], adjusted)
    )
    outcome = outcome_text(get_main_outcome(record), named)
    return tr(message, column=named(column), outcome=outcome, before=before, after=after)


def _breakdown_table(record: FitRecord, column: str, breakdown: Breakdown) -> Table:
    named, rows = namer(record), []
    for group, pairs in breakdown["groups"].items():
        cells = (tr("{count:,} of {total:,}", count=c, total=n) for c, n in pairs.values())
        rows.append([named(group), *cells])
    for name, rates in (
        (tr("ignoring {name}", name=named(column)), breakdown["before"]),
        (tr("adjusted for {name}", name=named(column)), breakdown["adjusted"]),
    ):
        rows.append([name, *(f"{rate:.1%}" for rate in rates.values())])
    outcome = outcome_text(get_main_outcome(record), named)
    return Table([outcome, *map(named, breakdown["before"])], rows)


def _fit_findings(record: FitRecord) -> Iterator[Point]:
    named = namer(record)
    yield point(
        "The fit",
        "Trained parameters: {trained_parameters}. Rows: {rows:,}. Saving writes fitted.toml.",
        trained_parameters=record["identity"]["trained_parameters"],
        rows=record["rows"],
    )
    if actions := listed(map(named, record["never_tried"])):
        yield point(
            "Never tried", "{actions}. The log says nothing of what these do.", actions=actions
        )
    if names := first_few(map(named, record.get("ignored_columns", ()))):
        yield point(
            "Ignored columns",
            "{names}. Each with up to {limit} groups was checked for a reversal of the ranking. A "
            "cause that the log does not hold could still mislead.",
            names=names,
            limit=MAX_GROUPS,
        )
    if record["weights"] and not _is_confounded(record):
        weights = leading_weights(record["weights"], named)
        yield point("Written candidates", "The chance of each: {weights}.", weights=weights)
    elif not _list_unrefuted(record):
        yield point(
            "Written candidates", "No candidate explains feedback: each calls some row impossible."
        )
    for name, impossible in list(record["refuted"].items())[:REFUTED_SHOWN]:
        rows = clauses(_impossible_text(rows, named) for rows in impossible)
        yield point("Ruled out", "{name}, by: {rows}.", name=named(name), rows=rows)
    for group in record["alike"]:
        if group["candidates"][0] not in record["refuted"]:
            yield point(
                "Not told apart",
                "{names} agree on every action in this log, so even a very long log of these "
                "actions cannot tell them apart. Actions that would: {actions}.",
                names=listed(map(named, group["candidates"])),
                actions=listed(map(named, group["parted_by"])) or tr("none"),
            )


def _impossible_text(rows: ImpossibleRows, named: Namer) -> str:
    return tr(
        "{action} gave {outcome} in {rows:,} row(s)",
        action=named(rows["action"]),
        outcome=outcome_text(rows["outcome"], named),
        rows=rows["rows"],
    )


def _score_blocks(record: FitRecord) -> list[Block]:
    if _is_confounded(record):  # the scores would name a winner
        return []
    named, weights, rows = namer(record), record["weights"], []
    for name, score in [(None, record["fitted_score"]), *record["candidate_scores"].items()]:
        surprise = tr("infinite") if score["impossible"] else "-"
        surprise = surprise if score["bits"] is None else amount(score["bits"])
        weight = weight_text(weights[name]) if name and weights else "-"
        model = named(name) if name else tr("the fit")
        rows.append([model, weight, surprise, f"{score['impossible']:,}"])
    method = tr("The log is too short to hold rows out, so nothing is scored.")
    if record["test_rows"]:
        method = tr(
            "Surprise is the mean of -log2(chance) over {test_rows:,} row(s): your test log, or "
            "else rows held out of the fit. Lower is better. A model that calls a row impossible "
            "is infinitely surprised.",
            **record,
        )
    header = msgid(
        "Model|Weight, from all rows|Surprise, in bits a row|Scored rows called impossible"
    )
    return [method, table(header, rows)]
