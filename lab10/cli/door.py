"""The command line of lab10_action_feedback.py."""

__lazy_modules__ = ["lab10.course.marks"]

import glob
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import lab10_action_feedback as script
from lab10 import validate
from lab10.cli import ENCODING, VIEW_OPTIONS, Option, Options, Parser, command, open_in_browser
from lab10.course.marks import mark_class
from lab10.door.records import explain_contradiction
from lab10.door.scenario import DOOR
from lab10.door.scenario_file import load_scenario
from lab10.files import decode, path_of, read_bytes
from lab10.i18n import tr
from lab10.limits import MAX_TYPED_BYTES
from lab10.output.baseline_report import baseline_links, baseline_report
from lab10.output.blocks import Link
from lab10.output.folders import usable_folder
from lab10.output.present import present, show_blocks
from lab10.runtime import emit

DESCRIPTION = "The door experiments. With no option, this runs the baseline of the whole lab."
LIST_ITEM = re.compile(r"[^\s,;\uff0c\u3001]+")

OUTPUT = Option("--output", "DIR", "default: results for the baseline, else my_results")
SETTINGS = [
    Option("--scenario", "FILE.toml", "candidates, actions and worlds of your own"),
    Option("--prior", "NAME=X", "repeatable; the other candidates share the rest", repeatable=True),
    Option("--cost", "NAME=X", "repeatable; an action's cost", repeatable=True),
    Option("--noise", "X", "the chance that the sensor lies (default: 0; for noise, 0.1)", float),
    Option("--assumed-noise", "X", "what the controller assumes (default: the same)", float),
    Option("--seed", "N", "starts the random numbers (default: 0)", int),
    ENCODING,
    OUTPUT,
]
ASSUME_FIXED = Option("--assume-fixed", None, "the controller ignores the scenario's transitions")
EPISODE_OPTIONS = [
    Option("--truth", "NAME", "the real world (default: the first, button)"),
    Option("--intervention", "ACTION", "an action, or auto (default: approach; with a file, auto)"),
    Option("--tries", "N", "how many interventions (default: 1)", int),
    Option("--probe", None, "then take each untried action that cannot end the run"),
    Option("--missing", "N,N", "the steps at which the sensor gives no reading"),
    ASSUME_FIXED,
    Option("--mystery", "ID", "your own door, among eight candidates"),
    Option("--actions", "A,B,C", "what to do at that door, in order"),
    *SETTINGS,
]
STUDY_OPTIONS = [
    Option("--steps", "N", "in each run (default: 20 for noise, 10 for plan)", int),
    Option("--runs", "N", "in real worlds (default: 1000 for noise, 400 for plan)", int),
    *SETTINGS,
]
GOAL_VALUE = Option(
    "--goal-value", "X", "the goal's payoff (default: as in the file, or else 10)", float
)
TEST = Option("--test", "LOG.csv", "a log to score on (default: a fifth, held out)")
ADJUST_FOR = Option("--adjust-for", "COLUMN", "fit within each group of this column of the log")
NOTES = Option("--notes", "FILE", "your three sentences")
MARKS_OPTIONS = [
    Option("--xlsx", "FILE.xlsx", "keep the marks here, and the class page in FILE.html"),
    Option("--csv", "FILE.csv", "the same, as CSV"),
    Option("--roster", "FILE", "the class list, as .xlsx or CSV: student IDs and names"),
    ENCODING,
]

EXPERIMENTS: dict[str, Callable[..., Any]] = {
    "experiment": script.experiment,
    "mystery": script.mystery,
    "noise": script.noise_study,
    "plan": script.compare_policies,
    "learn": script.learn,
    "compare": script.compare,
}
SUBCOMMANDS = {  # each with its help and its options
    "noise": (
        "many runs with a sensor that lies: steps to confidence, and calibration",
        STUDY_OPTIONS,
    ),
    "plan": (
        "the exact plan, beside three simpler policies",
        [GOAL_VALUE, ASSUME_FIXED, *STUDY_OPTIONS],
    ),
    "learn": ("fit each action's outcomes to a log", [TEST, ADJUST_FOR, *SETTINGS]),
    "compare": ("two runs side by side, with your notes", [NOTES, ENCODING, OUTPUT]),
    "verify": ("mark what was handed in: run it again, and judge the exercises", MARKS_OPTIONS),
}


def run_command(argv: Sequence[str] | None) -> None:
    with command(argv) as arguments:
        name, options = _parse(arguments)
        output, should_open = options.pop("output", None), options.pop("open", False)
        options.pop("lang", None)  # `command` has set the language
        if name == "verify":
            _run_verify(options, should_open)
        elif name == "experiment" and not options:
            _run_baseline(output or "results", should_open)
        else:
            _run_experiment(name, options, usable_folder(output or "my_results"), should_open)


def _run_experiment(name: str, options: Options, output_directory: Path, should_open: bool) -> None:
    record = EXPERIMENTS[name](**_arguments(name, options))
    saved = present(record, output_directory, display_result=True)
    if should_open:
        open_in_browser(saved["paths"]["report.html"])
    if record.get("contradiction"):  # the record has it in English
        outcomes = record["settings"]["scenario"]["outcomes"]
        emit(explain_contradiction(record["records"][-1], outcomes), sys.stderr)
        sys.exit(3)


def _run_baseline(output: str, should_open: bool) -> None:
    record, output_directory = script.run(output), path_of(output)
    show_blocks([*baseline_report(record).summary, *baseline_links(output_directory)])
    if should_open:
        open_in_browser(output_directory / "report.html")
    if failed := [name for name, passed in record["checks"].items() if not passed]:
        sys.exit(tr("error: these checks failed: {names}", names=", ".join(failed)))


def _run_verify(options: Options, should_open: bool) -> None:
    if should_open and not options.keys() & {"csv", "xlsx"}:
        raise ValueError(tr("--open needs --xlsx or --csv, which write the class page"))
    rows, report, page = mark_class(**options)
    show_blocks(report.summary[::-1])  # in a terminal, the last lines are the ones in sight
    if page:
        show_blocks([Link(tr("Report"), page)])
        if should_open:
            open_in_browser(page)
    if {row["result"] for row in rows} != {"reproduced"}:
        sys.exit(1)


def _parse(words: Sequence[str]) -> tuple[str, Options]:
    """Return the name of the command, and the options that were given."""
    parser = Parser(DESCRIPTION)
    parser.add_options(EPISODE_OPTIONS + VIEW_OPTIONS)
    # Without this test, the value of a mistyped option would be reported as an unknown command.
    if {*SUBCOMMANDS, "-h", "--help"} & set(words):
        subparsers = parser.add_subparsers(dest="command", title="other commands")
        for name, (about, options) in SUBCOMMANDS.items():
            subparser = subparsers.add_parser(name, help=about, description=about)
            subparser.add_options(options + VIEW_OPTIONS)
        add = {name: subparser.add_argument for name, subparser in subparsers.choices.items()}
        add["learn"]("log", metavar="LOG.csv", help="rows of action,outcome")
        add["compare"]("paths", nargs="+", metavar="RUN", help="two run folders")
        add["verify"]("paths", nargs="+", metavar="PATH", help="a file, a folder or a zip")

    given = vars(parser.parse_args(words))
    if "paths" in given:
        given["paths"] = [path for pattern in given["paths"] for path in _expanded(pattern)]
    if not (name := given.pop("command", None)):
        return "mystery" if given.keys() & {"mystery", "actions"} else "experiment", given
    _, allowed_options = SUBCOMMANDS[name]
    for option in EPISODE_OPTIONS:  # these can stand before the command's name
        if option.key in given and option not in allowed_options:
            raise ValueError(
                tr("{option} is not an option of {name}", option=option.flag, name=name)
            )
    return name, given


def _expanded(pattern: str) -> list[str]:
    """Windows leaves a * for the program to expand."""
    matches = [] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
    return matches or [pattern]


def _arguments(name: str, options: Options) -> Options:
    """Turn the options into the keyword arguments of an experiment."""
    encoding = options.get("encoding")
    if name == "mystery":
        if "mystery" not in options or options.keys() - {"mystery", "actions"}:
            raise ValueError(
                tr("--actions needs --mystery, which takes no other experiment option")
            )
        actions = LIST_ITEM.findall(options.get("actions", ""))
        return {"student": options["mystery"], "actions": actions}
    if name == "compare":
        runs, path = options["paths"], options.get("notes")
        validate.require(len(runs) == 2, "The runs to compare", "two folders", runs)
        notes = "" if path is None else decode(read_bytes(path, MAX_TYPED_BYTES), encoding, path)
        return {"first": runs[0], "second": runs[1], "notes": notes}
    if "missing" in options:  # `experiment` refuses an item that is not a number
        items = LIST_ITEM.findall(options["missing"])
        options["missing"] = [int(item) if item.isdecimal() else item for item in items]
    if options.keys() & {"prior", "cost"}:
        scenario = load_scenario(options["scenario"], encoding) if "scenario" in options else DOOR
        options["prior"] = read_pairs("candidate", options.get("prior", []), scenario.candidates)
        options["costs"] = read_pairs("action", options.pop("cost", []), scenario.actions)
    return options


def read_pairs(kind: str, assignments: Iterable[str], names: Sequence[str]) -> dict[str, float]:
    """Read NAME=X pairs. One option may hold several, with commas between them.

    >>> read_pairs("action", ["Both=1, wait_far = .5"], DOOR.actions)
    {'both': 1.0, 'wait_far': 0.5}
    """
    pairs, match_name = {}, validate.name_matcher(kind, names)
    for assignment in assignments:
        for part in re.split(r"(?<=\d)\s*,(?=.*=)", unicodedata.normalize("NFKC", assignment)):
            name, _, text = part.rpartition("=")
            try:
                number = float(text if name else "")
            except ValueError:
                raise ValueError(
                    tr("Cannot read {part!r}; write it as {name}=0.5", part=part, name=names[0])
                ) from None
            pairs[match_name(name)] = number
    return pairs
