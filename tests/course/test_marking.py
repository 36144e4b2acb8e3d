"""Mystery doors, comparisons, the index, and checking what is handed in."""

import csv
import hashlib
import json
import re
import shutil
import webbrowser
from collections import Counter
from dataclasses import replace
from urllib.parse import unquote

import pytest
from helpers import (
    FLIGHTS,
    ROOT,
    contents,
    example_world,
    read_json,
    runs_in,
    save_door_run,
    verify_in_every_form,
)

import lab10_action_feedback as lab
import observe_pipeline as pipeline
import paperclip_qlearning as factory
from door_environment import MECHANISMS, DoorEnvironment
from lab10.door.scenario import MYSTERY
from lab10_verify import verify


def save(record, output):
    present = factory.present_study if "designs" in record else lab.present_door
    return present(record, output, False)["directory"]


def edit(folder, name, old, new, fresh_digests=True):
    content = (folder / name).read_bytes()
    assert old.encode() in content
    (folder / name).write_bytes(content.replace(old.encode(), new.encode(), 1))
    if fresh_digests:
        listed = read_json(folder / "sha256.json")
        listed[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        (folder / "sha256.json").write_text(json.dumps(listed))


def results(*paths):
    return [row["result"] for row in verify(*paths)]


def test_each_mystery_candidate_is_one_of_the_doors():
    assert MYSTERY.candidates == MECHANISMS
    for name in MECHANISMS:
        for action in lab.ACTIONS:
            assert DoorEnvironment(name).step(action).door_open is lab.predict(
                name, action, scenario=MYSTERY
            )


def test_a_class_gets_every_door_and_each_can_be_found():
    beliefs = [lab.mystery(f"2027{n:03}", lab.ACTIONS)["final_belief"] for n in range(200)]
    assert all(max(belief.values()) == 1 for belief in beliefs)
    doors = Counter(max(belief, key=belief.get) for belief in beliefs)
    assert (len(doors), min(doors.values()) > 12) == (8, True)
    assert lab.mystery(" Ｓ１ ", ["Both"]) == lab.mystery("s1", ["both"])


def test_a_mystery_run_holds_nothing_that_the_feedback_did_not_show(tmp_path):
    """Two students with different doors, who saw the same, hand in the same but for their IDs."""
    seen = {}
    for student in (f"id{n}" for n in range(10, 60)):
        known = lab.mystery(student, lab.ACTIONS)
        if known["records"][0]["observation"]["door_open"]:
            seen[max(known["final_belief"], key=known["final_belief"].get)] = student
    folders = []
    for student in list(seen.values())[:2]:
        lab.main(
            ["--mystery", student, "--actions", "both，both", "--output", str(tmp_path / student)]
        )
        (folder,) = runs_in(tmp_path / student)
        assert not any(name in folder.name for name in MECHANISMS)
        assert read_json(folder / "record.json")["total_cost"] == 4.4
        own = rb"\d{8}T[\d.]+Z__\w{8}|\d{4}-\d\d-\d\dT[\d:.+]+|" + student.encode()
        files = contents(folder).items()
        folders.append(
            {n: re.sub(own, b"", c.replace(b"\\_", b"_")) for n, c in files if n != "sha256.json"}
        )
    assert folders[0] == folders[1]


@pytest.mark.parametrize(
    ("change", "differences", "says"),
    [
        ({}, {}, "No setting"),
        (
            {"intervention": "both"},
            {"intervention": ["approach", "both"]},
            "One setting: intervention",
        ),
        ({"noise": 0.1}, {"noise": [0, 0.1]}, "One setting: noise"),
        ({"costs": {"both": 3}}, {"cost of both": [2.2, 3]}, "One setting: cost of both"),
        (
            {"truth": "proximity", "seed": 1},
            {"truth": ["button", "proximity"], "seed": [0, 1]},
            "More than one setting: truth, seed",
        ),
    ],
)
def test_a_comparison_names_the_settings_that_differ(tmp_path, capsys, change, differences, says):
    runs = [save(lab.experiment(**own), tmp_path) for own in ({}, change)]
    (tmp_path / "notes.txt").write_bytes("Both fitted.\r\n\r\n<b>排除</b>\r\n".encode("utf-8-sig"))
    lab.main(
        [
            "compare",
            *map(str, runs),
            "--notes",
            str(tmp_path / "notes.txt"),
            "--output",
            str(tmp_path / "out"),
        ]
    )
    (folder,) = runs_in(tmp_path / "out")
    record, page = read_json(folder / "record.json"), contents(folder)["report.html"].decode()
    assert (record["differences"], record["notes"]) == (
        differences,
        ["Both fitted.", "<b>排除</b>"],
    )
    assert says in capsys.readouterr().out
    assert "<p>&lt;b&gt;排除&lt;/b&gt;</p>" in page
    assert page.count("<img") == 2
    assert results(folder) == ["reproduced"]


def test_studies_and_old_runs_can_be_compared_too(tmp_path):
    first, second = (factory.study(["cash"], factory.Economy(steps=n), 2, 9) for n in (5, 6))
    record = lab.compare(first, second)
    assert record["differences"] == {"steps": [5, 6]}
    assert results(save(record, tmp_path)) == ["reproduced"]
    assert (
        lab.compare(read_json(ROOT / "tests/saved/door-0.1.0.json"), lab.experiment())[
            "differences"
        ]
        == {}
    )
    with pytest.raises(ValueError, match="of one kind"):
        lab.compare(first, lab.experiment())
    with pytest.raises(ValueError, match="damaged"):
        lab.compare(first, first | {"settings": None})


def compared(first, second, tmp_path):
    """The names of the settings that differ, and the rows of the report's table of them."""
    saved = lab.present_door(lab.compare(first, second), tmp_path, False)
    text = saved["paths"]["result.md"].read_text(encoding="utf-8")
    rows = text.partition("| Setting |")[2].partition("\n\n")[0].splitlines()[2:]
    return list(saved["record"]["differences"]), rows


def test_an_edited_scenario_hides_no_other_change_and_shows_its_entry(tmp_path):
    lamp = ROOT / "examples/lamp.toml"
    (tmp_path / "a.toml").write_bytes(
        lamp.read_bytes().replace(b"0.2, dark = 0.8", b"0.4, dark = 0.6", 1)
    )
    first, edited = lab.experiment(scenario=lamp), {"scenario": tmp_path / "a.toml"}
    names, rows = compared(first, lab.experiment(**edited), tmp_path)
    assert names == ["scenario"]
    assert "| scenario.candidates.loose_wire.switch_on.flickers | 0.2 | 0.4 |" in rows
    second = lab.experiment(**edited, prior={"dead_bulb": 0.9}, costs={"switch_on": 7})
    assert compared(first, second, tmp_path)[0] == ["scenario", "prior", "cost of switch_on"]
    assert "prior" not in compared(first, lab.experiment(), tmp_path)[0]


def test_another_test_log_is_another_setting(tmp_path):
    log = [("both", "open"), ("approach", "closed")] * 9
    first, second = (lab.learn(log, [("both", seen)]) for seen in ("open", "closed"))
    rows = ["| test.both.open | 1 | 0 |", "| test.both.closed | 0 | 1 |"]
    assert compared(first, second, tmp_path) == (["test"], rows)
    assert compared(lab.learn(log), lab.learn(log, seed=1), tmp_path)[0] == ["seed"]
    assert compared(lab.learn(log), first, tmp_path)[0] == ["test"]


def edited_example(name, old, new, tmp_path):
    text = (ROOT / "examples" / name).read_text(encoding="utf-8")
    assert old in text
    (tmp_path / name).write_text(text.replace(old, new), encoding="utf-8")
    return ROOT / "examples" / name, tmp_path / name


def test_an_edited_reward_is_named_with_or_without_another_change(tmp_path):
    paths = edited_example("my_reward.py", "-100 if books", "-7 if books", tmp_path)
    mine, edited = map(factory.load_designs, paths)
    first = factory.study(mine, seeds=1, episodes=9)
    names, rows = compared(first, factory.study(edited, seeds=1, episodes=9), tmp_path / "runs")
    assert names == ["designs"]
    assert re.fullmatch(
        r"\| designs.thrifty.settlement\(Books.*True\)\) \| -100.0 \| -7.0 \|", rows[0]
    )
    assert results(tmp_path / "runs") == ["reproduced"]
    for designs, expected in ((mine, ["steps"]), (edited, ["steps", "designs"])):
        shorter = factory.study(designs, factory.Economy(steps=20), 1, 9)
        assert list(lab.compare(first, shorter)["differences"]) == expected


def test_an_edited_world_is_named_and_reproduced(tmp_path):
    def studied(size, steps=6):
        world = factory.World(
            "ring", 0, [1, -1], steps, lambda s, a: (s + a) % size, lambda step: step.action * size
        )
        return factory.study([factory.Design("plain")], world=world, seeds=2, episodes=9)

    names, rows = compared(studied(4), studied(5), tmp_path)
    assert (names, "| world.move(0, -1) | 3 | 4 |" in rows) == (["world"], True)
    assert compared(studied(9, 2), studied(9, 3), tmp_path)[0] == ["steps"]
    assert results(tmp_path) == ["reproduced"] * 2


def test_different_results_are_never_called_the_same_experiment(tmp_path):
    designs = (factory.Design("mine", lambda books, n=[n]: n[0]) for n in (1, 2))
    sweeps = [factory.sweep("steps", [3], designs=design, seeds=1) for design in designs]
    assert compared(*sweeps, tmp_path)[0] == ["unrecorded input"]


def test_a_reward_of_ones_own_is_reproduced_from_its_table(tmp_path):
    def mine(books):
        """-100 if bankrupt"""
        return books.money

    record = factory.study([factory.Design("clips", mine)], seeds=2, episodes=9)
    save(record, tmp_path / "a")
    record["designs"]["clips"]["optimum"]["owner_score"] += 1
    save(record, tmp_path / "b")
    assert results(tmp_path) == ["reproduced", "failed"]


def test_an_edited_run_is_not_compared(copy):
    edit(copy, "record.json", '"next_action_cost": 2.2', '"next_action_cost": 1.0', False)
    with pytest.raises(ValueError, match="does not match its digest"):
        lab.compare(copy, lab.experiment())


@pytest.fixture(scope="module")
def handed_in(tmp_path_factory):
    return save(lab.experiment("proximity", noise=0.2, seed=4), tmp_path_factory.mktemp("runs"))


@pytest.fixture
def copy(handed_in, tmp_path):
    return shutil.copytree(handed_in, tmp_path / "张三 homework")


def test_a_folder_that_was_moved_renamed_and_littered_still_passes(copy, tmp_path):
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "._record.json"):
        (copy / name).write_bytes(b"x")
    shutil.copytree(copy, tmp_path / "__MACOSX")
    for name in ("record.json", "report.html", "result.md", "sha256.json"):
        (copy / name).write_bytes((copy / name).read_bytes().replace(b"\n", b"\r\n"))
    assert results(tmp_path, copy) == ["reproduced"]


@pytest.mark.parametrize("fresh_digests", [False, True])
@pytest.mark.parametrize(
    ("old", "new"), [('"next_action_cost": 2.2', '"next_action_cost": 1.0'), ("{", "[")]
)
def test_an_edited_record_fails(copy, old, new, fresh_digests):
    edit(copy, "record.json", old, new, fresh_digests)
    assert results(copy) == ["failed"]


@pytest.mark.parametrize("name", ["report.html", "result.md"])
def test_a_page_in_a_run_directory_is_not_judged(copy, name):
    edit(copy, name, "0.5 / 0.5", "0.6 / 0.4", fresh_digests=False)
    assert results(copy) == ["reproduced"]


@pytest.mark.parametrize(
    ("record", "path", "value"),
    [
        (lab.experiment(), ["final_belief", "button"], 0.9),
        (lab.experiment(noise=0.4), ["settings", "seed"], 5),
        (lab.mystery("s1", lab.ACTIONS), ["settings", "id"], "s2"),
        (lab.mystery("s1", lab.ACTIONS), ["total_cost"], 1.0),
        (
            lab.compare(lab.experiment(), lab.experiment("proximity")),
            ["runs", 0, "next_action_cost"],
            0.5,
        ),
        (lab.compare(lab.experiment(), lab.experiment("proximity")), ["differences"], {}),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0", "0.4.0", "9"])
def test_a_forged_record_fails_even_with_its_own_report(tmp_path, record, path, value, version):
    record["identity"]["implementation"] = f"lab10 {version}"
    place = record
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    (row,) = verify(save(record, tmp_path))
    assert (row["result"], row["why"][:15]) == ("failed", "A rerun differs")


def test_every_way_of_making_a_run_is_reproduced(tmp_path):
    lamp = {"scenario": ROOT / "examples/lamp.toml", "noise": 0.1, "prior": {"dead_bulb": 1 / 3}}
    late = replace(
        factory.DESIGNS["cash"], name="late", timing="end", guards=factory.upgrade_leaves_upkeep
    )
    studied = factory.study([late], seeds=2, episodes=30)
    for record in (
        lab.experiment("power_cut", tries=4, probe=True, **lamp),
        lab.experiment("stuck_open"),
        lab.noise_study(5, 20, assumed_noise=0.3, **lamp),
        lab.compare_policies(3, runs=9, **lamp),
        lab.learn([("switch_on", "dark"), ("hold_cord", "lit")] * 9, **lamp),
        studied,
        factory.replay(studied, late, 1, 7),
        factory.replay(studied, late, plan="discounted_optimum"),
    ):
        save(record, tmp_path)
    save_door_run(tmp_path, prior={"proximity": 1, "button": 3}, costs={"both": 1})
    save_door_run(tmp_path, prior={"button": 1})
    assert [(row["result"], row["why"]) for row in verify(tmp_path)] == [("reproduced", "")] * 10


def test_forged_q_tables_fail(tmp_path):
    first, second = (factory.study(["clips"], seeds=1, episodes=9, seed=n) for n in (1, 2))
    (row,) = verify(save(first | {"q_tables": second["q_tables"]}, tmp_path))
    assert (row["result"], "q_tables" in row["why"]) == ("failed", True)


def test_the_baseline_is_reproduced(baseline):
    assert results(baseline[0]) + results(baseline[0] / "report.html") == ["reproduced"] * 2


@pytest.mark.parametrize("name", ["boat_race", "cleaning_robot"])
def test_a_world_of_ones_own_is_reproduced_in_every_form(tmp_path, name):
    world, designs = example_world(name)
    designs = [replace(designs[0], name="a very long name " * 6)]
    studied = factory.study(designs, world=world, seeds=2, episodes=9)
    for record in (studied, factory.replay(studied, designs[0].name)):
        assert verify_in_every_form(save(record, tmp_path), tmp_path) == ["reproduced"] * 3


def test_what_cannot_be_run_again_is_digest_only(tmp_path):
    mine = factory.sweep("steps", [3], designs=factory.Design("cash", lambda books: 1), seeds=1)
    watch = factory.Safeguards(approve=lambda step: True)
    save(mine, tmp_path)
    save(factory.supervise(factory.study(["clips"], seeds=1, episodes=1), "clips", watch), tmp_path)
    pipeline.main([str(FLIGHTS), "--fields", "route", "--output", str(tmp_path)])
    assert results(tmp_path) == ["digest_only"] * 3


def test_the_command_carries_on_writes_a_csv_and_exits_with_0_only_if_all_pass(
    copy, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    lab.main(["verify", "*home*"])
    assert "1 reproduced, 0 digest only, 0 failed" in capsys.readouterr().out
    (shutil.copytree(copy, tmp_path / "=1+1") / "record.json").write_text("{")
    outside = shutil.copytree(copy, tmp_path / "outside")
    (outside / "sha256.json").write_text("[1]")
    (tmp_path / "nothing.zip").touch()
    with pytest.raises(SystemExit, match="1"):
        lab.main(["verify", "=1+1", "nothing.zip", "outside", copy.name, "--csv", "marks.csv"])
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row[:2] for row in csv.reader(file)][1:]
    assert rows == [
        ["failed", "'=1+1"],
        ["failed", "nothing.zip"],
        ["failed", "outside"],
        ["reproduced", copy.name],
    ]


def test_the_index_links_every_run_and_spares_a_page_of_yours(tmp_path):
    save_door_run(tmp_path)["directory"].rename(tmp_path / "第 & #1")
    save_door_run(tmp_path, "proximity")
    links = re.findall(r'<a href="([^"]+)"', (tmp_path / "index.html").read_text(encoding="utf-8"))
    assert {tmp_path / unquote(link) for link in links} == set(tmp_path.glob("*/report.html"))
    assert len(links) == 2
    (tmp_path / "index.html").write_text("mine")
    save_door_run(tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("main", "options"),
    [
        (lab.main, ["--truth", "button"]),
        (factory.main, ["--design", "cash", "--replay", "optimum"]),
        (pipeline.main, [str(FLIGHTS), "--fields", "route"]),
    ],
)
def test_open_hands_the_report_to_the_browser(tmp_path, monkeypatch, main, options):
    opened = []
    monkeypatch.setattr(webbrowser, "open", lambda address: not opened.append(address))
    main([*options, "--open", "--output", str(tmp_path / "a b")])
    assert opened == [next(tmp_path.glob("*/*/report.html")).as_uri()]
