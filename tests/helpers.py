import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lab10_action_feedback as lab
from door_environment import DoorEnvironment
from lab10_verify import verify

ROOT = Path(__file__).resolve().parent.parent
FLIGHTS = ROOT / "examples/flights.json"
DOOR, FACTORY, PIPELINE = (
    ROOT / f"{name}.py"
    for name in ("lab10_action_feedback", "paperclip_qlearning", "observe_pipeline")
)
# Each means something to HTML, Markdown, a figure, a path or a spreadsheet; or is just long.
NAMES = ["<script>", "a|b", "$x^$", "../x", "=1+1", "1. *a*", "很长的名字" * 9, "w" * 70]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's limits")


def example_world(name):
    """The world of a file in examples/, and its designs."""
    from lab10.rl.design_file import read_world_file

    return read_world_file(ROOT / f"examples/{name}.py", None)[:2]


def apply_shield(world, design, state, action):
    """Return `action` if the guards allow it, or else the first that they do allow."""
    candidates = (action, *world.actions)
    return next(a for a in candidates if all(guard(state, a) for guard in design.guards))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def runs_in(folder):
    """All that is in an output folder, but for its index."""
    return [path for path in folder.iterdir() if path.name != "index.html"]


def assert_whole(folder):
    """The manifest lists every other file, with its true digest. `runs/` has its own."""
    files = {name: data for name, data in contents(folder).items() if not name.startswith("runs/")}
    listed = json.loads(files.pop("sha256.json"))
    assert listed == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def assert_one_line(done, cause):
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr[-500:]
    assert cause in done.stderr


def copy_lab(folder):
    """The scripts and the package, as an unzipped download has them."""
    shutil.copytree(ROOT / "lab10", folder / "lab10", ignore=shutil.ignore_patterns("__pycache__"))
    for script in ROOT.glob("*.py"):
        shutil.copy(script, folder)


def save_door_run(output, truth="button", intervention="approach", **settings):
    episode = lab.controller_episode(DoorEnvironment(truth).step, intervention, **settings)
    return lab.present_intervention(episode, truth, intervention, output, display_result=False)


def verify_in_every_form(directory, output):
    """The results of a run's directory, of its lone page, and of a hand-in that holds it."""
    handed = lab.hand_in("s1", {}, [directory], output=output)["path"]
    return [
        row["result"] for p in (directory, directory / "report.html", handed) for row in verify(p)
    ]


def random_scenario(seed):
    """A small scenario; the chance of each (candidate, action, reading); and a random stream."""
    rng = random.Random(seed)
    who, does, sees = (
        "abcd"[: rng.randint(1, 4)],
        "uvw"[: rng.randint(1, 3)],
        "xyz"[: rng.randint(2, 3)],
    )

    def row():
        weights = [rng.choice([0, 0, 1, 3, rng.random()]) for _ in sees]
        return [weight / sum(weights) for weight in weights] if any(weights) else row()

    table, noise = [[row() for _ in does] for _ in who], rng.choice([0, 0, 0.15])
    prior, costs = [rng.uniform(0.1, 1) for _ in who], [rng.choice([0, 1, 2.5]) for _ in does]
    scenario = lab.Scenario.from_arrays(
        [*who], [*does], [*sees], table, prior, costs, "x", noise=noise
    )
    readings = {
        (c, a, seen): sum(
            p * (1 - noise if real == seen else noise / (len(sees) - 1))
            for real, p in zip(sees, table[i][j], strict=True)
        )
        for i, c in enumerate(who)
        for j, a in enumerate(does)
        for seen in sees
    }
    return scenario, readings, rng


def build_changing_scenario(seed):
    """A random scenario with transitions, payoffs and a discount; and its array of transitions."""
    plain, _, rng = random_scenario(seed)
    size = len(plain.candidates)

    def draw_row(state):
        weights = [rng.choice([0, 1, rng.random()]) for _ in range(size)]
        if rng.random() < 0.3 or not any(weights):
            weights = [index == state for index in range(size)]
        return [weight / sum(weights) for weight in weights]

    transitions = [[draw_row(state) for _ in plain.actions] for state in range(size)]
    scenario = lab.Scenario.from_arrays(
        *(plain.candidates, plain.actions, plain.outcomes, plain.likelihood),
        *(plain.prior, plain.costs),
        payoffs=[rng.choice([-20, 0, 3, 10]) for _ in plain.outcomes],
        ends=["y"] if seed % 3 == 0 else [],
        noise=plain.noise,
        transitions=transitions,
        discount=rng.choice([1, 0.9, 0.5]),
    )
    return scenario, transitions


def python(*arguments, cwd, through=(), stdout=subprocess.PIPE, **environment):
    """`through` is a command that starts Python under some limit."""
    return subprocess.run(
        [*through, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        timeout=300,
    )
