"""Absurd settings and input past each stated limit, refused under a cap on memory and time."""

import json
import math
from dataclasses import asdict

import pytest
from helpers import DOOR, FACTORY, PIPELINE, assert_one_line, on_linux, python

import lab10_action_feedback as lab
import observe_pipeline as pipeline
import paperclip_qlearning as factory
from lab10.limits import MAX_FILE_BYTES

CAP = ["prlimit", "--as=2000000000", "--cpu=15"]
SMALL = {"designs": ["cash"], "seeds": 1, "episodes": 1}


def scenario(candidates=2, actions=2, outcomes=2, history=0, letter="x"):
    lists = {
        "outcomes": [f"o{n}" for n in range(outcomes)],
        "actions": [f"x{n}" for n in range(actions)],
        "history": ["x0"] * history,
    }
    rows = "".join(f'{letter}{n}="o0"\n' for n in range(actions))
    head = "".join(f"{key}={json.dumps(names)}\n" for key, names in lists.items())
    return head + "".join(f"[candidates.c{n}]\n{rows}" for n in range(candidates))


FILES = {
    "history.toml": lambda: scenario(history=200_000),
    "steps.toml": lambda: scenario(5000, history=900),
    "outcomes.toml": lambda: scenario(100, 100, 5001),
    "capitals.toml": lambda: scenario(actions=20_000, letter="X") + "y=1",
    "exits.py": lambda: "raise SystemExit",
    "dots.toml": lambda: "a" + ".a" * 900_000 + "=1",
    "deep.toml": lambda: "a=" + "[" * 10**6,
    "deep.json": lambda: "[" * 10**6,
    "long.json": lambda: "9" * 10**6,
    "many.json": lambda: "[" + "{}," * 3_500_000 + "{}]",
    "lists.json": lambda: "[" + "[]," * 9_000_000 + "[]]",
    "headings.md": lambda: "# a\n" * 2_000_001,
    "plain.json": lambda: '{"a": 1}',
    "divs.html": lambda: "<div>" * 200_000,
    "menus.html": lambda: "<header>" * 10_000,
    "lists.html": lambda: "<ul><li>" * 60_000,
    "spans.html": lambda: "<table>" + ("<tr>" + "<td colspan=99 rowspan=99>x" * 50) * 300,
    "sparse.csv": lambda: "a" + ",b" * 50_000 + "\n1" * 20_000,
}


@on_linux
@pytest.mark.parametrize(
    ("script", "arguments", "cause"),
    [
        (DOOR, "--scenario /dev/zero", "limit of 2 MB"),
        (DOOR, "--scenario history.toml", "length of the history"),
        (DOOR, "--scenario steps.toml", "Steps x candidates"),
        (DOOR, "--scenario outcomes.toml", "x outcomes may be at most"),
        (DOOR, "--scenario capitals.toml", "action 'y'"),
        (DOOR, "--scenario dots.toml", "nested too deep"),
        (DOOR, "--scenario deep.toml", "nested too deep"),
        (DOOR, "--scenario ~draft.toml", "No such file"),
        (DOOR, "--tries 10001", "tries"),
        (DOOR, "--mystery " + "x" * 101, "1 to 100 characters"),
        (DOOR, "learn /dev/zero", "limit of 200 MB"),
        (DOOR, "compare a b --notes /dev/zero", "limit of 2 MB"),
        (DOOR, "plan --steps 1001", "steps"),
        (DOOR, "plan --steps 200 --runs 10001", "runs"),
        (DOOR, "noise --steps 1000 --runs 2001", "runs"),
        (FACTORY, "--seeds 10000 --episodes 200000", "lower seeds to 1,250"),
        (FACTORY, "--design exits.py", "SystemExit"),
        (FACTORY, "--seeds 10000 --sweep episodes=1,200000", "lower seeds to 1,250"),
        (FACTORY, "--seeds 10000 --episodes 20000 --causes", "lower seeds to"),
        (FACTORY, "--set steps=1000 --set clip_price=3", "100,000 states"),
        (FACTORY, "--sweep seed=" + "1," * 10_001, "1 to 10,000 values"),
        (PIPELINE, "/dev/zero", "limit of 200 MB"),
        (PIPELINE, "deep.json --fields a", "200 levels"),
        (PIPELINE, "many.json --fields a", "3,500,000"),
        (PIPELINE, "lists.json --fields a", "25,000,000"),
        (PIPELINE, "headings.md", "2,000,000 headings"),
        (PIPELINE, "plain.json --fields a" + ".a" * 201, "200 dots"),
        (PIPELINE, "divs.html", "512 deep"),
        (PIPELINE, "lists.html", "512 deep"),
        (PIPELINE, "long.json --fields a", "put it in quotes"),
        (PIPELINE, "menus.html", "512 deep"),
        (PIPELINE, "spans.html", "10,000 columns"),
        (PIPELINE, "sparse.csv --fields a", "far fewer cells"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_past_a_limit(tmp_path, script, arguments, cause):
    for name in FILES.keys() & arguments.split():
        (tmp_path / name).write_text(FILES[name]())
    done = python(script, *arguments.split(), cwd=tmp_path, through=CAP, OMP_NUM_THREADS="1")
    assert_one_line(done, cause)
    assert not (tmp_path / "my_results").exists()


@on_linux
@pytest.mark.parametrize(
    ("name", "top", "line", "options"),
    [
        ("a.csv", "day,rain,wind\n", "2027-01-02,10.9,4.5\n", ["--fields", "day,rain"]),
        ("a.log", "", "ok 1\n", []),
        ("a.md", "", "- an item\n\nText\n\n", []),
    ],
    ids=["csv", "log", "md"],
)
def test_a_tenth_of_the_largest_file_fits_a_tenth_of_4_gb(tmp_path, name, top, line, options):
    (tmp_path / name).write_text(top + line * (MAX_FILE_BYTES // 10 // len(line)))
    cap = ["prlimit", f"--as={4 * 10**9 // 10}"]
    done = python(PIPELINE, name, *options, cwd=tmp_path, through=cap)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("Next: page=2]\n")


def with_part(part, kind):
    return lambda **setting: factory.study(**SMALL, **{part: kind(**setting)})


def numbers_of(settings):
    return " ".join(name for name, value in asdict(settings).items() if type(value) in (int, float))


SETTINGS = [
    (function, name)
    for function, names in [
        (lab.experiment, "tries noise assumed_noise seed"),
        (lambda cost: lab.experiment(costs={"both": cost}), "cost"),
        (lambda weight: lab.experiment(prior={"button": weight}), "weight"),
        (lab.noise_study, "steps runs"),
        (lab.compare_policies, "steps goal_value runs"),
        (lambda **setting: factory.study(**SMALL | setting), "seeds episodes seed"),
        (with_part("economy", factory.Economy), numbers_of(factory.Economy())),
        (with_part("learner", factory.Learner), numbers_of(factory.Learner())),
        (factory.Safeguards, "max_spending max_metal buy_every alarm_share stop_after"),
        (lambda **view: pipeline.observe_pipeline({"a": 1}, ["a"], **view), "max_chars page"),
    ]
    for name in names.split()
]


@pytest.mark.parametrize(("function", "name"), SETTINGS, ids=[name for _, name in SETTINGS])
def test_an_absurd_number_is_refused_by_name_and_zero_is_safe(function, name):
    for value in (math.nan, math.inf, -math.inf, -1, 1e308, 10**400, "1", True):
        with pytest.raises(ValueError, match=name.removeprefix("assumed_")):
            function(**{name: value})
    try:
        result = function(**{name: 0})
    except ValueError as error:
        assert name in str(error)
    else:
        json.dumps(result, allow_nan=False, default=asdict)


@pytest.mark.parametrize(
    "rest", ["--set episodes=200000 --set seeds=1", "--episodes 200000 --replay optimum"]
)
def test_the_limit_on_training_counts_only_what_is_trained(tmp_path, capsys, rest):
    factory.main([*f"--design cash --seeds 10000 {rest}".split(), "--output", str(tmp_path)])
    assert "cash" in capsys.readouterr().out
