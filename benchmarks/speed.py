"""Time each feature as a function, a command and a notebook cell, at its usual size and ten times.

Run `python benchmarks/speed.py [WORD...]` on Linux or macOS, with the `dev` extra installed.
Words pick the rows whose names hold one of them, and "notebook" times its Run all.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import NamedTuple

import nbformat
from nbclient import NotebookClient
from timing import ROOT
from traitlets.config import Config

SCRIPTS = {"lab": "lab10_action_feedback", "factory": "paperclip_qlearning"}
SCRIPTS |= {"op": "observe_pipeline", "marking": "lab10_verify", "boat": "boat_race"}
ROUNDS = 3  # at the usual size, after one that warms the caches
LOCAL = Config(KernelManager={"transport": "ipc"})  # the kernel needs no port
PER_MB = 2**20 if sys.platform == "darwin" else 2**10

# A process inherits its parent's peak memory, so a small one starts each command.
LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
MEASURED = """start = time.perf_counter()
_ = {}
print("\\n", time.perf_counter() - start, resource.getrusage(0).ru_maxrss, "measured")"""


class Feature(NamedTuple):
    """{n} in the name, the command and the code stands for the size."""

    name: str
    size: int  # 0 if it has none
    command: str  # empty if it has none
    code: str = ""
    target: float | None = None  # for the command, in F


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def door(name: str, size: int, options: str, call: str, target: float | None = None) -> Feature:
    return Feature(name, size, f"lab {options}", f"lab.present_door(lab.{call})", target)


def factory(name: str, size: int, options: str, call: str) -> Feature:
    return Feature(name, size, f"factory {options}", f"factory.present_study(factory.{call})")


def source(kind: str, size: int = 1000, fields: str = "", target: float | None = None) -> Feature:
    command = f"op {{n}}.{kind}" + (f" --fields {fields}" if fields else "")
    names = fields.split(",") if fields else None
    code = f"print(op.observe_pipeline(op.read_file('{{n}}.{kind}'), {names}))"
    return Feature(f"pipeline, {{n:,}} KB of {kind}", size, command, code, target)


FIELDS = "id,title,user.login,score,closed"
FEATURES = [
    *(Feature(f"`{SCRIPTS[s]}.py --help`", 0, f"{s} --help", "", 0.4) for s in [*SCRIPTS][:3]),
    Feature("the baseline", 0, "lab --output baseline{turn}", "lab.run('baseline{turn}')", 6),
    door("door run, {n} try", 1, "--tries {n}", "experiment(tries={n})", 1.5),
    door("door run, {n} candidates", 30, "--scenario {n}.toml", "experiment(scenario='{n}.toml')"),
    door("mystery door", 0, "--mystery a --actions both", "mystery('a', ['both'])"),
    door("noise, {n:,} runs", 1000, "noise --runs {n}", "noise_study(runs={n})"),
    door("plan, {n} steps", 10, "plan --steps {n}", "compare_policies({n})"),
    door(
        "plan with endings, {n} steps",
        10,
        "plan --steps {n} --scenario tiger.toml",
        "compare_policies({n}, scenario='tiger.toml')",
    ),
    door(
        "plan with transitions, {n} steps",
        10,
        "plan --steps {n} --scenario battery_door.toml",
        "compare_policies({n}, scenario='battery_door.toml')",
    ),
    door(
        "learn, adjusted, {n:,} rows",
        10**5,
        "learn log{n}.csv --adjust-for site",
        "learn('log{n}.csv', adjust_for='site')",
    ),
    door("learn, {n:,} rows", 10**5, "learn log{n}.csv", "learn('log{n}.csv')"),
    door(
        "compare, {n} try",
        1,
        "compare button{n} proximity{n}",
        "compare('button{n}', 'proximity{n}')",
    ),
    Feature("verify, {n} door runs", 200, "lab verify class{n}", "marking.verify('class{n}')", 4),
    Feature(
        "verify, {n} hand-ins in a zip",
        200,
        "lab verify class{n}.zip --xlsx marks{turn}.xlsx",
        "marking.verify('class{n}.zip', xlsx='marks{turn}.xlsx')",
        20,
    ),
    factory("study, {n} seeds", 64, "--seeds {n}", "study(seeds={n})"),
    factory("study, {n:,} episodes", 2000, "--episodes {n}", "study(episodes={n})"),
    factory(
        "your own reward, {n} seeds",
        64,
        "--design my_reward.py --seeds {n}",
        "study(factory.load_designs('my_reward.py'), seeds={n})",
    ),
    factory(
        "the boat race, {n} seeds",
        64,
        "--world boat_race.py --seeds {n}",
        "study([boat.broken, boat.mended], world=boat.race, seeds={n})",
    ),
    factory(
        "a gridworld, {n} cells",
        40,
        "--world grid{n}.py",
        "study(world=__import__('grid{n}').world)",
    ),
    factory(
        "Taxi with SARSA, {n:,} episodes",
        2000,
        "--world taxi.py --update-rule sarsa --episodes {n}",
        "study(world=factory.World.from_gymnasium('Taxi-v4'), episodes={n}, "
        "learner=factory.Learner(update_rule=factory.update_sarsa))",
    ),
    factory(
        "a learned reward, {n:,} comparisons",
        1000,
        "--design learned{n}.py",
        "study(factory.load_designs('learned{n}.py'))",
    ),
    Feature(
        "Goodhart's curve, {n} temperatures",
        40,
        "",
        "factory.show(factory.goodhart_curve(temperatures=range(1, {n} + 1)))",
    ),
    factory(
        "sweep, {n} seeds",
        64,
        "--sweep money_weight --seeds {n}",
        "sweep('money_weight', seeds={n})",
    ),
    factory("causes, {n} seeds", 64, "--causes --seeds {n}", "causes(seeds={n})"),
    factory(
        "safeguards, {n} seeds",
        64,
        "--measure-safeguards --seeds {n}",
        "measure_safeguards(seeds={n})",
    ),
    factory(
        "replay, {n:,} episodes",
        2000,
        "--design cash --replay 0 --episodes {n}",
        "replay(factory.study('cash', seeds=1, episodes={n}), 'cash')",
    ),
    source("json", 10, FIELDS, 0.4),
    source("json", fields=FIELDS),
    source("csv", fields="id,score"),
    *map(source, ("html", "md", "log")),
    Feature(
        "pipeline, `find` in {n:,} KB",
        1000,
        f"op {{n}}.json --fields {FIELDS} --find 77",
        f"op.observe_pipeline(op.read_file('{{n}}.json'), {FIELDS.split(',')}, find='77')",
    ),
    Feature(
        "pipeline, all `pages` of {n:,} KB",
        1000,
        "",
        f"list(op.pages(op.read_file('{{n}}.json'), {FIELDS.split(',')}))",
    ),
    Feature("pipeline report, {n:,} KB", 1000, f"op {{n}}.json --fields {FIELDS} --output runs"),
]


def python(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def cost_in(line: str) -> Cost:
    seconds, peak = line.split()[:2]
    return Cost(float(seconds), int(peak) / PER_MB)


def turns(text: str, feature: Feature) -> list[str]:
    sizes = [feature.size] * (1 + ROUNDS) + [10 * feature.size] * bool(feature.size)
    return [text.format(n=size, turn=time.time_ns()) for size in sizes]


def as_command(feature: Feature) -> tuple[list[Cost], float]:
    """Its costs, and F. The two take turns, so that a busy moment slows both alike."""
    costs, units = [], []
    for script, *options in map(str.split, turns(feature.command, feature)):
        units.append(cost_in(python("-c", LAUNCHER, "-c", "import matplotlib.pyplot")).seconds)
        costs.append(cost_in(python("-c", LAUNCHER, f"{ROOT / SCRIPTS[script]}.py", *options)))
    return costs, median(units)


def cells_of(feature: Feature) -> list[str]:
    used = (f"{name} as {short}" for short, name in SCRIPTS.items() if f"{short}." in feature.code)
    imports = ", ".join(["resource", "time", *used])
    return [f"import {imports}", *map(MEASURED.format, turns(feature.code, feature))]


def as_function(feature: Feature) -> list[Cost]:
    printed = python("-c", "\n".join(cells_of(feature)))
    return [cost_in(line) for line in printed.splitlines() if line.endswith(" measured")]


def as_cell(feature: Feature) -> list[Cost]:
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells_of(feature))])
    cells = NotebookClient(notebook, config=LOCAL).execute().cells[1:]
    printed = ("".join(output.get("text", "") for output in cell.outputs) for cell in cells)
    return [cost_in(text.splitlines()[-1]) for text in printed]


def usual(costs: list[Cost]) -> float:
    return median(cost.seconds for cost in costs[1 : 1 + ROUNDS])


def summary(costs: list[Cost]) -> str:
    times = [usual(costs), *(cost.seconds for cost in costs[1 + ROUNDS :])]
    return " → ".join(f"{seconds:.{2 + (seconds < 0.02)}f}" for seconds in times)


def row(feature: Feature) -> Iterator[str]:
    command, unit = as_command(feature) if feature.command else ([], 0)
    others = [as_function(feature), as_cell(feature)] if feature.code else []
    every = filter(None, [command, *others])
    yield feature.name.format(n=feature.size)
    yield from [*map(summary, others)] or ["", ""]
    target = f" ({feature.target})" if feature.target else ""
    yield from [summary(command), f"{usual(command) / unit:.2f}{target}"] if command else ["", ""]
    yield (
        f"{max(costs[-1].seconds / usual(costs) for costs in every):.1f} x" if feature.size else ""
    )
    yield " → ".join(f"{cost.megabytes:.0f}" for cost in command[ROUNDS:])


def run_all() -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(Path.cwd() / "numba")
    for cache in ("cold", "warm"):
        cost = cost_in(python("-c", LAUNCHER, "-m", "jupyter", "execute", "lab10.ipynb"))
        unit = cost_in(python("-c", LAUNCHER, "-c", "import matplotlib.pyplot")).seconds
        taken = f"{cost.seconds:.0f} s, {cost.seconds / unit:.0f} F"
        print(f"Run all, {cache} cache: {taken}, {cost.megabytes:.0f} MB")


def main(words: list[str]) -> None:
    python(str(ROOT / "benchmarks/inputs.py"))
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    shutil.copy(ROOT / "lab10.ipynb", ".")
    print("| Work | Function, s | Cell, s | Command, s | In F (target) | Worst growth | Peak MB |")
    print("|---" * 7 + "|")
    for feature in FEATURES:
        if not words or any(word in feature.name for word in words):
            print("|", " | ".join(row(feature)), "|", flush=True)
    if not words or "notebook" in words:
        run_all()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(sys.argv[1:])
