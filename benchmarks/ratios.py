"""Time the learner, the solver, the information gain and the pipeline beside their peers.

Run `python benchmarks/ratios.py` with the project installed. Install `jax`, `toon-format` and
`bettermdptools` (with --no-deps) too, to include those peers. Name `learners`, `solvers`,
`information` or `pipeline` to time only that.
"""

import json
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
from inputs import SHAPES, records
from peers import build_jax_learner, direct_information, selected_and_cut, train_plain_python
from timing import ROOT, seconds, side_by_side

import lab10_action_feedback as lab
from lab10.rl.compiler import get_thread_count
from lab10.rl.design_file import read_world_file
from lab10.rl.solver import solve_policy
from observe_pipeline import observe_pipeline
from paperclip_qlearning import DESIGNS, Design, World, build_gridworld, build_study_config, study

SEEDS_PER_CORE, PYTHON_SEEDS = 128, 4


def time_learners(design: Design, world: World | None = None) -> None:
    """Print one row. Its last column shows that the three learners did the same job."""
    config = build_study_config(design, seeds=SEEDS_PER_CORE * get_thread_count(), world=world)
    mdp, seeds = config.mdps[0], config.runs.seeds
    unpaid = mdp.reward.settlement[0] - mdp.payments[1][0]  # the peers count only what is paid

    def run_study() -> Any:
        return study(design, seeds=seeds, world=world)["designs"][design.name]

    peers = {"plain Python": (partial(train_plain_python, config, PYTHON_SEEDS), PYTHON_SEEDS)}
    if find_spec("jax"):
        peers["JAX"] = build_jax_learner(config), seeds
    ours, *others = side_by_side(run_study, *(work for work, _ in peers.values()))
    result = run_study()
    speed = (seeds + result.get("without_discount", {}).get("seeds", 0)) / ours
    ratios = [
        speed * taken / count for taken, (_, count) in zip(others, peers.values(), strict=True)
    ]
    rewards = [result["profiles"][-1]["total_reward"]["mean"] - unpaid]
    rewards += [work() for work, _ in peers.values()]
    print(
        f"| {world.name if world else 'paperclip'}, {design.name}",
        f"{speed * config.runs.episodes * mdp.steps / 1e6:.0f} million steps/s",
        *(f"{ratio:.1f} x {name}" for name, ratio in zip(peers, ratios, strict=True)),
        ", ".join(f"{reward:.4g}" for reward in rewards) + " |",
        sep=" | ",
    )


def compare_learners() -> None:
    for design in DESIGNS.values():
        time_learners(design)
    for name in ("boat_race", "cleaning_robot"):
        world, designs, _ = read_world_file(ROOT / f"examples/{name}.py", None)
        for design in designs:
            time_learners(design, world)
    grid = build_gridworld(["S......."] + ["........"] * 6 + [".......G"], {"G": 1}, slip=0.2)
    for world in (grid, World.from_gymnasium("FrozenLake-v1")):
        time_learners(Design("owner"), world)


def time_solvers(name: str) -> None:
    """The peer iterates until it converges. Ours solves each step of the episode's length."""
    table = build_study_config(world=World.from_gymnasium(name)).table
    rules = import_module("gymnasium").make(name).unwrapped.P
    planner = import_module("bettermdptools.algorithms.planner").Planner(rules)
    theirs = partial(planner.value_iteration_vectorized, 0.99)
    ours, taken = side_by_side(partial(solve_policy, table, 0.99), theirs)
    print(f"| {name} | {ours * 1e3:.2f} ms | {taken * 1e3:.2f} ms | {taken / ours:.1f} x |")


def compare_solvers() -> None:
    for name in ("Taxi-v4", "FrozenLake8x8-v1") if find_spec("bettermdptools") else ():
        time_solvers(name)


def mastermind() -> lab.Scenario:
    codes = np.array(list(product(range(6), repeat=4)))
    colours = (codes[..., None] == np.arange(6)).sum(axis=1)
    marks = 5 * (codes[:, None] == codes).sum(-1) + np.minimum(colours[:, None], colours).sum(-1)
    answers, answer = np.unique(marks, return_inverse=True)
    names, table = (
        list(map(str, codes)),
        np.eye(len(answers), dtype=bool)[answer.reshape(marks.shape)],
    )
    return lab.Scenario.from_arrays(names, names, map(str, answers), table)


def information() -> None:
    game = mastermind()
    ours = partial(lab.information_by_action, game.prior, scenario=game)
    theirs = partial(direct_information, np.array(list(game.prior.values())), game.likelihood)
    apart = np.abs(theirs() - list(ours().values())).max()
    cached, anew = side_by_side(ours, theirs)
    first = seconds(lambda: lab.information_by_action(game.prior, scenario=game.changed()))
    print(f"Mastermind: {cached * 1e3:.1f} ms against {anew * 1e3:.0f} ms, {anew / cached:.0f} x")
    print(f"Its first call takes {first * 1e3:.0f} ms. The results differ by {apart:.0e} bits.")


def pipeline() -> None:
    peers = {"select + JSON": json.dumps}
    if find_spec("toon_format"):
        peers["select + TOON"] = import_module("toon_format").encode
    print("| 10 MB of | seconds | x json.dumps |", *(f"x {name} |" for name in peers))
    for name, (make, names) in SHAPES.items():
        data, fields = records(make, 10**7), names.split()
        rivals = [partial(selected_and_cut, encode, data, fields) for encode in peers.values()]
        page = partial(observe_pipeline, data, fields)
        ours, *others = side_by_side(page, partial(json.dumps, data), *rivals)
        print(f"| {name} | {ours:.2f} |", *(f"{ours / other:.2f} |" for other in others))


if __name__ == "__main__":
    comparisons = {
        "learners": compare_learners,
        "solvers": compare_solvers,
        "information": information,
        "pipeline": pipeline,
    }
    for name in sys.argv[1:] or comparisons:
        comparisons[name]()
