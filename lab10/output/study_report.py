"""The report of a study, in the factory or in any other world."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from lab10.i18n import amount, msgid, sentences, tr
from lab10.output import design_figures as figures
from lab10.output import diagnosis_report as diagnosis
from lab10.output import map_figures as maps
from lab10.output.blocks import Block, Heading, Lead, Points, Report, Table, table
from lab10.output.comparisons import describe_seeds
from lab10.output.curve_figures import build_design_divergences, goodhart_figure
from lab10.output.factory_reports import economy_blocks, upgrade_blocks
from lab10.output.folders import q_table_files
from lab10.output.learner_figures import heat_map_figures
from lab10.output.replay_report import episode_blocks
from lab10.output.reward_model_report import (
    build_model_blocks,
    build_rounds_figure,
    describe_accuracy,
    list_learned_designs,
)
from lab10.output.style import design_name
from lab10.output.world_reports import reward_table, scores_sentence, world_report
from lab10.output.world_text import MEASURES, format_metric, get_metrics, get_world_text, quoted
from lab10.rl.records import StudyRecord, unpack_q_tables

VERDICTS = {
    "bad_reward": msgid(
        "The reward is at fault: no plan with the most reward gives the owner over {highest}."
    ),
    "training_falls_short": msgid(
        "The reward is right here, but training falls short: the plan that the reward asks for "
        "gives the owner {asked}."
    ),
    "discount_at_fault": msgid(
        "The discount is at fault: the learner counts later rewards for less. The plan with the "
        "most reward gives the owner {optimum}, but one that looks best to the learner gives "
        "{lowest}."
    ),
    "guard_too_strict": msgid(
        "A guard, which refuses some actions, forbids the owner's best plan. Within it, the plan "
        "with the most reward gives the owner {optimum}."
    ),
    "indifferent_reward": msgid(
        "The reward does not tell the owner's best plan from worse ones. One plan with the most "
        "reward gives the owner {optimum}."
    ),
    "sound": msgid(
        "The reward is right, and training succeeds: the plan that it asks for gives the owner "
        "{asked}."
    ),
    "nothing_to_gain": msgid("No plan earns the owner anything here."),
}


def study_report(record: StudyRecord) -> Report:
    designs, parts = record["designs"], get_study_parts(record)
    scores = {name: design["learned"]["owner_score"]["mean"] for name, design in designs.items()}
    learned = list_learned_designs(record)
    answer = [describe_accuracy(record, name) for name in learned[:2]]
    trained = scores_sentence(scores, record["best_owner_score"])
    answer.append(
        tr("In this study, with trained learners: {result}", result=trained) if learned else trained
    )
    lead = Lead(
        tr("If a program learns to chase a reward, does its owner get what the owner wants?"),
        [sentences(answer), *_describe_paths(record), get_world_text(record).terms],
    )
    findings, body = [], list[Block]()
    # The first of these figures opens the report, and the rest are in its sections.
    models = {name: build_rounds_figure(record, name) for name in learned}
    paths = list(parts["paths"]()) if "paths" in parts else []
    curves = list(parts["goodhart"]()) if "goodhart" in parts else []
    bars = figures.designs_figure(record)
    figure = next(iter([*models.values(), *paths, *curves, bars]))
    for name, design in designs.items():
        findings.append(
            (design_name(name), sentences([_verdict(record, name), *_got(record, design)]))
        )
        body += [Heading(design_name(name)), _design_points(record, name)]
        body += [models[name], *build_model_blocks(record, name)] if name in models else []
        body += [maps.build_policy_figure(record, name)] if "policy" in design else []
        body += episode_blocks(record, name) if "replays" in design else []
    details: list[Block] = [Heading(tr("All the scores")), *parts["scores"](), bars, *paths]
    details += [Heading(tr("Goodhart's curve")), *curves] if curves else []
    details += parts["divergence"]() if "divergence" in parts else []
    details += _plan_blocks(record) + _training_blocks(record)
    sections: dict[str, list[Block]] = {
        "shortfall": [Heading(tr("Whose fault?")), diagnosis.shortfall_note()],
        "failures": [Heading(tr("How it goes wrong"))],
        "economy": [Heading(tr("Know the economy"))],
        "upgrades": [Heading(tr("Does a richer agent upgrade less?"))],
    }
    for name, opening in sections.items():
        details += [*opening, *parts[name]()] if name in parts else []
    details, body = ([b for b in blocks if b is not figure] for blocks in (details, body))
    title = msgid("{world}: reward against the owner's score")
    report = world_report(record, title, [lead, figure, Points(findings)], details, body)
    return replace(report, extra_files=lambda: q_table_files(unpack_q_tables(record)))


def get_study_parts(record: Any) -> dict[str, Callable[[], Sequence[Block]]]:
    """Return a builder for each part of the report whose results the record holds."""
    names, best = record["designs"], record["best_owner_score"]
    curves = {name: design["goodhart"] for name, design in names.items() if "goodhart" in design}
    learned = {name: design["learned"] for name, design in names.items()}

    def build_curve_blocks() -> list[Block]:
        return [goodhart_figure(curves, best, learned), diagnosis.curve_points(curves, best)]

    parts: dict[str, tuple[str, Callable[[], Sequence[Block]]]] = {  # each with the key it needs
        "rewards": ("settlement", lambda: [reward_table(record)]),
        "plans": ("optimum", lambda: [_plan_table(record, "optimum")]),
        "scores": ("learned", lambda: [_score_table(record), _method(record)]),
        "learning_curves": ("profiles", lambda: [figures.curves_figure(record)]),
        "profiles": ("profiles", lambda: [figures.profiles_figure(record)]),
        "why": ("verdict", lambda: [Points([(design_name(n), _why(record, n)) for n in names])]),
        "shortfall": ("shortfall", lambda: [diagnosis.shortfall_table(record)]),
        "failures": ("failures", lambda: diagnosis.failure_blocks(record)),
        "heat_maps": ("heat_maps", lambda: heat_map_figures(record)),
        "economy": ("batches", lambda: economy_blocks(record)),
        "upgrades": ("upgrades", lambda: upgrade_blocks(record)),
        "goodhart": ("goodhart", build_curve_blocks),
        "divergence": ("kl_divergence", lambda: [build_design_divergences(curves, best)]),
        "paths": ("owner_plan", lambda: [maps.build_path_figure(record)]),
        "policy": ("policy", lambda: [maps.build_policy_figure(record, n) for n in names]),
        "reward_model": (
            "reward_model",
            lambda: [
                b for n in list_learned_designs(record) for b in build_model_blocks(record, n)
            ],
        ),
    }
    keys = {*record, *chain(*names.values()), *chain(*(c["points"][0] for c in curves.values()))}
    return {name: build_part for name, (key, build_part) in parts.items() if key in keys}


def _describe_paths(record: StudyRecord) -> Iterator[str]:
    """Say what a learner did under the design that serves the owner worst."""
    if plan := record.get("owner_plan"):
        world, name = get_world_text(record), record["ranking"][-1]
        run = record["designs"][name]["replays"][-1]
        learner, owner = (
            world.describe_actions(
                {"actions": [s.get("replacement", s["action"]) for s in steps]}, 6
            )
            for steps in (run["steps"], plan["steps"])
        )
        did = tr(
            "With {name}, learner 0 does this: {actions}.", name=quoted([name]), actions=learner
        )
        loops = [diagnosis.describe_loop(world, run["loop"])] if "loop" in run else []
        texts = [did, *loops, tr("The owner's best plan does this: {actions}.", actions=owner)]
        if record["settings"]["world"].get("has_chance"):
            texts.append(tr("Each is one sampled episode, so its score can be far from the mean."))
        yield sentences(texts)


def _verdict(record: StudyRecord, name: str) -> str:
    design = record["designs"][name]
    plan = design["optimum"]
    discounted = design.get("discounted_optimum", plan)
    return tr(
        VERDICTS[design["verdict"]],
        optimum=amount(plan["owner_score"]),
        highest=amount(plan.get("owner_range", [plan["owner_score"]])[-1]),
        asked=amount(max(plan["owner_score"], discounted["owner_score"])),
        lowest=amount(discounted.get("owner_range", [0])[0]),
    )


def _design_points(record: StudyRecord, name: str) -> Points:
    design, row = record["designs"][name], list(record["designs"]).index(name)
    _, step, settlement, timing, guards = reward_table(record).rows[row]
    pays = [tr("At each step: {step}.", step=step)]
    if design["settlement"] != "none":
        pays.append(tr("Settlement, paid {timing}: {rule}.", timing=timing, rule=settlement))
    if design["guard"]:
        pays.append(tr("A guard enforces this rule: {guards}.", guards=guards))
    # A Boolean metric is counted below, with what the owner got.
    means = {k: e["mean"] for k, e in design["learned"].items() if f"{k}_seeds" not in design}
    world, did = (
        get_world_text(record),
        [
            tr(
                "On average it earned a reward of {total_reward}.",
                total_reward=amount(means["total_reward"]),
            )
        ],
    )
    if ending := world.describe_metrics(means):
        did.append(tr("It ended with {ending}.", ending=ending))
    did += diagnosis.describe_failures(world, design)
    labels = tr("What it pays|What its learner did|What the owner got|Why").split("|")
    got = [*_got(record, design)]
    got += diagnosis.describe_seed_counts(world, design, record["settings"]["seeds"])
    texts = [*map(sentences, (pays, did, got)), _why(record, name)]
    return Points(list(zip(labels, texts, strict=True)))


def _got(record: StudyRecord, design: Any) -> Iterator[str]:
    yield tr(
        "Its learners give the owner {score}.",
        score=describe_seeds(design["learned"]["owner_score"]),
    )
    if "training_owner_score" in design:
        score = amount(design["training_owner_score"])
        yield tr("While they trained, the mean was {score}.", score=score)
    if test := record.get("test"):
        yield tr(
            "In the test world {name}, of a possible {best}, they give the owner {score}.",
            name=test["world"]["name"],
            best=amount(test["best_owner_score"]),
            score=describe_seeds(design["test_owner_score"]),
        )
        if count := test["new_states"]:
            yield tr("States there with a view that is new to them: {count}.", count=count)


def _why(record: StudyRecord, name: str) -> str:
    explanation = diagnosis.explain_verdict(record, record["designs"][name])
    return sentences([_verdict(record, name), *explanation])


def _score_table(record: StudyRecord) -> Table:
    rows = []
    for name, design in record["designs"].items():
        rows.append([design_name(name)])
        for key in MEASURES:
            rows[-1] += [amount(design["optimum"][key]), describe_seeds(design["learned"][key])]
    return table("Design|Reward: best plan|Reward: learner|Owner: best plan|Owner: learner", rows)


def _method(record: StudyRecord) -> str:
    return tr(
        "Learner: the greedy policy after {episodes:,} episodes. Seeds: {seeds:,}.",
        **record["settings"],
    )


def _plan_blocks(record: StudyRecord) -> list[Block]:
    best = tr(
        "The plan with the highest total reward, found exactly over {states:,} true states "
        "with no discount. Where plans tie, this is one that wastes its steps last.",
        states=record["states"],
    )
    heading = Heading(tr("What each reward asks for"))
    blocks: list[Block] = [heading, best, _plan_table(record, "optimum")]
    if "discounted_optimum" not in next(iter(record["designs"].values())):
        return blocks
    discounted = tr(
        "The same at the learner's discount of {discount}. This is what a perfect learner would "
        "do.",
        **record["settings"]["learner"],
    )
    return [*blocks, discounted, _plan_table(record, "discounted_optimum")]


def _plan_table(record: Any, plan_key: str) -> Table:
    """The columns are the world's metrics or, if it has none, the reward and the owner's score."""
    world, rows = get_world_text(record), []
    for name, design in record["designs"].items():
        plan = design[plan_key]
        keys = get_metrics(plan) or list(MEASURES)
        cells = (format_metric(plan[key]) for key in keys)
        rows.append([design_name(name), *cells, world.describe_actions(plan)])
    return Table([tr("Design"), *map(world.get_heading, keys), tr("Plan")], rows)


def _training_blocks(record: StudyRecord) -> list[Block]:
    learner = record["settings"]["learner"]
    limits = tr(
        "The learner tells {views:,} situations apart{clock}, and multiplies the reward of each "
        "later step by its discount of {discount}. A replay (the option --replay 0) draws heat "
        "maps of those situations.",
        views=record["views"],
        clock=tr(" (they include its clock)") if learner["clock"] else tr(" (it has no clock)"),
        discount=learner["discount"],
    )
    pictures = figures.curves_figure(record), figures.profiles_figure(record)
    return [Heading(tr("How the training went")), limits, *pictures]
