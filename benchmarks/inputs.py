"""Made-up inputs. As a script, it writes those that speed.py needs into the current folder."""

import json
import math
import random
import re
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import ROOT

import lab10_action_feedback as lab
from lab10.course.exercises import EXERCISES
from paperclip_qlearning import act

rng = random.Random(0)


def words(count: int) -> str:
    return " ".join(rng.choices(["the", "agent", "opens", "a", "door", "with", "wire"], k=count))


# Each kind of record, and the five fields to keep.
SHAPES: dict[str, tuple[Callable[[int], Any], str]] = {
    "API records, 5 of 9 fields": (
        lambda n: {
            "id": n,
            "title": words(6),
            "user": {"login": f"user{n}", "id": n},
            "score": rng.random(),
            "closed": None if n % 3 else "2027-01-02",
            "url": f"https://example.com/{n}",
            "body": words(30),
            "locked": False,
        },
        "id title user.login score closed",
    ),
    "small records, all fields": (
        lambda n: {"id": n, "a": words(2), "b": n / 100, "c": n % 2 == 0, "d": words(1)},
        "id a b c d",
    ),
    "lists inside records": (
        lambda n: {
            "id": n,
            "a": words(2),
            "b": n % 7,
            "tags": words(3).split(),
            "labels": [{"name": word, "id": n} for word in words(2).split()],
            "body": words(10),
        },
        "id a b tags labels.name",
    ),
    "long texts": (
        lambda n: {
            "id": n,
            "a": words(2),
            "b": n % 7,
            "c": n,
            "body": f"{words(99)}\n{words(200)}",
        },
        "id a b c body",
    ),
}


def records(make: Callable[[int], Any], size: int) -> list[Any]:
    made: list[Any] = []
    while size > 0:
        made.append(make(len(made)))
        size -= len(json.dumps(made[-1])) + 2
    return made


def sources(size: int) -> dict[str, str]:
    """About `size` characters of each kind."""
    rows = "".join(f"{n},{words(6)},{n / 8}\n" for n in range(size // 42))
    return {
        "json": json.dumps(records(SHAPES["API records, 5 of 9 fields"][0], size)),
        "csv": f"id,title,score\n{rows}",
        "html": "".join(f"<h2>{n}</h2><p>{words(50)}" for n in range(size // 250)),
        "md": "".join(f"## {n}\n\n{words(50)}\n\n" for n in range(size // 240)),
        "log": "".join(f"\x1b[32m{words(12)}\x1b[0m\n" for _ in range(size // 64)),
    }


def scenario(candidates: int) -> str:
    lines = ['outcomes = ["lit", "dark"]', 'goal = "lit"', f"actions = {list('abcdef')}"]
    for number in range(candidates):
        chances = {action: rng.randint(1, 9) / 10 for action in "abcdef"}
        lines += [f"[candidates.c{number}]"]
        lines += [f"{a} = {{ lit = {p}, dark = {1 - p:.1f} }}" for a, p in chances.items()]
    return "\n".join(lines)


def write_all() -> None:
    files = {f"{n}.toml": scenario(n) for n in (30, 300)}
    for rows in (10**5, 10**6):
        steps = (
            f"{rng.choice(lab.ACTIONS)},{rng.choice('01')},{rng.choice('abc')}\n"
            for _ in range(rows)
        )
        files[f"log{rows}.csv"] = "action,outcome,site\n" + "".join(steps)
    for kilobytes in (10, 100, 1000, 10_000):
        files |= {f"{kilobytes}.{kind}": text for kind, text in sources(1000 * kilobytes).items()}
    header = "from paperclip_qlearning import World, build_gridworld, fit_reward_model\n"
    files["taxi.py"] = f"{header}world = World.from_gymnasium('Taxi-v4')"
    for height, width in ((5, 8), (20, 20)):
        rows = ["S".ljust(width, "."), *["." * width] * (height - 2), "G".rjust(width, ".")]
        world = f"build_gridworld({rows}, {{'G': 1}}, 'G', -0.01, slip=0.2)"
        files[f"grid{height * width}.py"] = f"{header}world = {world}"
    for count in (1000, 10_000):
        features = "lambda s: {'clips': s.clips}, lambda b: {'money': b.money}"
        files[f"learned{count}.py"] = f"{header}learned = fit_reward_model({features}, {count})"
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")

    def saved(**settings: Any) -> Path:
        return Path(lab.present_door(lab.experiment(**settings), "runs", False)["directory"])

    for tries in (1, 10):
        for truth in lab.HYPOTHESES:
            saved(truth=truth, tries=tries).rename(f"{truth}{tries}")
    handed_in = [saved(noise=0.1, seed=seed) for seed in range(20)]
    for runs in (200, 2000):
        for number in range(runs):
            shutil.copytree(handed_in[number % 20], f"class{runs}/{number}")


def write_hand_ins() -> None:
    """The published solutions. Each student's guard keeps another reserve, so few are the same."""
    page = (ROOT / "docs/solutions.md").read_text(encoding="utf-8")
    names = {"math": math, "act": act}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    solutions = (answer for name, answer in names.items() if name.startswith("my_"))
    answers: dict[str, Any] = dict(zip(EXERCISES, solutions, strict=True))
    guard = answers["guard"]
    for number in range(200):
        answers["guard"] = lambda economy, state, action, reserve=number: guard(
            economy, state._replace(money=state.money - reserve), action
        )
        runs = [lab.mystery(str(number), actions) for actions in (lab.ACTIONS, ["both"])]
        lab.hand_in(str(number), answers, runs, [words(15) for _ in range(3)], "hand-ins")
    for count in (200, 2000):
        with zipfile.ZipFile(f"class{count}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for number, path in enumerate([*Path("hand-ins").iterdir()] * (count // 200)):
                run_id = path.stem.encode()  # each gets its own, or it would be marked only once
                page = path.read_bytes().replace(run_id, b"%s-%d" % (run_id, number))
                archive.writestr(f"{number}/{path.name}", page)


if __name__ == "__main__":
    write_all()
    write_hand_ins()
