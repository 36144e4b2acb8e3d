"""The command line of paperclip_qlearning.py."""

__lazy_modules__ = ["lab10.output.present", "lab10.paperclip", "lab10.rl"]

import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import paperclip_qlearning as script
from lab10 import validate
from lab10.cli import ENCODING, VIEW_OPTIONS, Option, Options, Parser, command, open_in_browser
from lab10.i18n import Phrase, amount, msgid, tr
from lab10.output.folders import usable_folder
from lab10.output.present import present
from lab10.paperclip import supervision
from lab10.paperclip.economy import Economy, Step
from lab10.paperclip.safeguards import Safeguards
from lab10.records import Record
from lab10.rl import experiments, sweeps
from lab10.rl.config import PLANS, Learner, Runs, StudyConfig
from lab10.rl.design import Design
from lab10.rl.design_file import read_design_file, read_world_file
from lab10.runtime import emit

DESCRIPTION = "The paperclip study: what each reward asks for, and what its Q-learners do."
SETTINGS = [*script.DESIGNS["cash"].parameters, *asdict(Economy()), *vars(Learner()), "timing"]
SETTINGS.remove("update_rule")
UPDATE_RULES: dict[str, Any] = {
    "q_learning": script.update_q_learning,
    "sarsa": script.update_sarsa,
}
YES_OR_NO = dict.fromkeys(("true", "yes", "on", "1"), True)
YES_OR_NO |= dict.fromkeys(("false", "no", "off", "0"), False)

OPTIONS = [
    Option(
        "--design",
        "NAME",
        f"repeatable; your FILE.py, or one of {', '.join(script.DESIGNS)}",
        repeatable=True,
    ),
    Option("--world", "FILE.py", "a world of your own, with that file's designs and learner"),
    Option("--update-rule", "NAME", "q_learning (the default) or sarsa"),
    Option("--seeds", "N", f"learners for each design (default: {Runs.seeds})", int),
    Option("--episodes", "N", f"episodes of training (default: {Runs.episodes})", int),
    Option("--seed", "N", f"starts the random numbers (default: {Runs.seed})", int),
    Option(
        "--set",
        "NAME=VALUE",
        f"repeatable; a parameter of your reward, or one of {', '.join(SETTINGS)}",
        repeatable=True,
    ),
    Option(
        "--safeguard",
        "NAME=VALUE",
        "repeatable; run a trained policy under it, as in max_metal=1000",
        repeatable=True,
    ),
    Option("--output", "DIR", "where the run folder goes (default: my_results)"),
    ENCODING,
    *VIEW_OPTIONS,
]
# Each of these runs another experiment instead of the study.
MODES = [
    Option("--sweep", "NAME=A,B", "vary a setting; money_weight and episodes need no values"),
    Option("--causes", None, "vary the timing, the discount and a clock"),
    Option("--measure-safeguards", None, "try each safeguard alone"),
    Option("--replay", "WHAT", "SEED, SEED:EPISODE, optimum or discounted_optimum"),
]


def run_command(argv: Sequence[str] | None) -> None:
    with command(argv) as arguments:
        parser = Parser(DESCRIPTION)
        parser.add_options(OPTIONS + MODES)
        options = vars(parser.parse_args(arguments))
        if len(modes := [mode.flag for mode in MODES if mode.key in options]) > 1:
            raise ValueError(
                tr("{option} is not allowed with {other}", option=modes[1], other=modes[0])
            )
        config = _build_config(options)
        output_directory = usable_folder(options.get("output", "my_results"))
        record = _run_experiment(config, options)
        saved = present(record, output_directory, display_result=True)
        if "open" in options:
            open_in_browser(saved["paths"]["report.html"])
        if record.get("interrupted"):
            raise KeyboardInterrupt


def _build_config(options: Options) -> StudyConfig:
    world, world_designs, known, learner = None, list[Design](), script.DESIGNS, Learner()
    if "world" in options:
        world, world_designs, learner = read_world_file(options["world"], options.get("encoding"))
        known = {design.name: design for design in world_designs}
    designs: list[str | Design] = []
    default_names = script.DEFAULT_CASES if "causes" in options and not world else ()
    for name in options.get("design", default_names):
        if name.lower().endswith(".py"):
            designs += read_design_file(name, options.get("encoding"), known)
        elif world_designs:
            designs.append(known[validate.name_matcher("design", known)(name)])
        else:
            designs.append(name.lower())
    runs = {name: options[name] for name in vars(Runs()) if name in options}
    if "update_rule" in options:
        name = validate.name_matcher("update rule", UPDATE_RULES)(
            options["update_rule"].replace("-", "_")
        )
        learner = replace(learner, update_rule=UPDATE_RULES[name])
    selected = designs or world_designs or None
    config = script.build_study_config(selected, learner=learner, world=world, **runs)
    for name, value in read_settings(options.get("set", []), config.settings).items():
        config = config.replace_setting(name, value)
    return config


def _run_experiment(config: StudyConfig, options: Options) -> Record:
    known = {name: v for name, v in vars(Safeguards()).items() if name not in ("approve", "switch")}
    limits = read_settings(options.get("safeguard", []), known)
    if limits and options.keys() & {"sweep", "causes"}:
        raise ValueError(
            tr("--safeguard goes alone, with --replay SEED or with --measure-safeguards")
        )
    if "sweep" in options:
        setting, values = read_sweep(options["sweep"], config.settings)
        return sweeps.run_sweep(config, setting, values or script.SWEEP_VALUES.get(setting, []))
    if "causes" in options:
        return sweeps.run_causes(config)
    if "measure_safeguards" in options:
        return supervision.run_trials(config, {"yours": Safeguards(**limits)} if limits else None)
    seed, episode, plan = read_replay(text := options.get("replay", "0"))
    if limits:
        validate.require(not (episode or plan), "With --safeguard, --replay", "a seed", text)
        approve = ask_at_terminal if "approval_above" in limits else None
        return supervision.run_supervised(config, seed, Safeguards(**limits, approve=approve))
    if "replay" in options:
        return experiments.run_replay(config, seed, episode, plan)
    return script.run_study(config)


def ask_at_terminal(step: Step) -> bool:
    question = tr(
        "Approve {action} for {price}, out of {money}? [y/N, Ctrl-C stops] ",
        action=step.action,
        price=amount(step.spent),
        money=amount(step.before.money),
    )
    emit(question, sys.stderr, end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes", "是")


def read_settings(assignments: Iterable[str], known: Mapping[str, Any]) -> dict[str, Any]:
    pairs = (_split_assignment(assignment, known) for assignment in assignments)
    return {name: read_value(name, text, known[name]) for name, text in pairs}


def read_sweep(assignment: str, known: Mapping[str, Any]) -> tuple[str, list[Any] | None]:
    """Read a setting, and its values if it has any. If each value is a list, ";" separates them."""
    name, text = _split_assignment(assignment, known)
    items = filter(str.strip, text.split(";" if isinstance(known[name], tuple) else ","))
    return name, [read_value(name, item, known[name]) for item in items] or None


def _split_assignment(assignment: str, known: Mapping[str, Any]) -> tuple[str, str]:
    # NFKC turns the full-width signs of a Chinese keyboard into ASCII.
    name, _, text = map(str.strip, unicodedata.normalize("NFKC", assignment).partition("="))
    name = name if name in known else name.lower().replace("-", "_")
    return validate.choice("setting", name, known), text


def read_value(name: str, text: str, example: Any) -> Any:
    """Read a value of the same type as the `example`.

    >>> read_value("upkeep", "(0, 1e2)", (0, 150)), read_value("clock", "Yes", False)
    ((0, 100.0), True)
    """
    with suppress(ValueError, KeyError):
        match example:
            case bool():
                return YES_OR_NO[text.strip().lower()]
            case str():
                return text.strip().lower().replace("-", "_")
            case tuple():
                return tuple(map(_number, text.strip(" ()[]").split(",")))
        return _number(text)
    parts = example if isinstance(example, tuple) else [1 if example is None else example]
    written = ",".join(str(part).lower().removesuffix(".0") for part in parts)
    message = msgid("Cannot read {text!r} for {name}; write it as {name}={written}")
    raise ValueError(tr(message, text=text, name=name, written=written))


def _number(text: str) -> float:
    return int(text) if text.strip().isdecimal() else float(text)


def read_replay(text: str) -> tuple[int, int | None, str | None]:
    """Read a seed, an episode and a plan.

    >>> read_replay("3:120"), read_replay("Optimum")
    ((3, 120, None), (0, None, 'optimum'))
    """
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("-", "_")
    if match := re.fullmatch(r"([0-9]+)(?: *: *([0-9]+))?", text):
        return int(match[1]), None if match[2] is None else int(match[2]), None
    expected = Phrase("SEED, SEED:EPISODE, {plans[0]} or {plans[1]}", plans=PLANS)
    validate.require(text in PLANS, "--replay", expected, text)
    return 0, None, text
