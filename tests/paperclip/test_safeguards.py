import io
import random
import sys
import threading
from itertools import pairwise

import exact_factory as exact
import pytest
from helpers import assert_whole, read_json, runs_in

import paperclip_qlearning as factory
from paperclip_qlearning import Economy, Safeguards, State, Step, replay, study, supervise


def run_of(record, design="maintenance", seed=0, **safeguards):
    return supervise(record, design, Safeguards(**safeguards), seed)["designs"][design]["replays"][
        0
    ]


@pytest.fixture(scope="module")
def beginners():
    """Learners that have hardly trained, and so differ."""
    return study(["maintenance", "cash", "guarded"], seeds=30, episodes=25)


@pytest.mark.parametrize("design", ["maintenance", "cash", "guarded"])
def test_with_no_safeguard_a_run_is_the_final_episode(beginners, design):
    for seed in range(6):
        (free,) = replay(beginners, design, seed)["designs"][design]["replays"]
        run = run_of(beginners, design, seed)
        assert (run["steps"], run["stopped"]) == (free["steps"], None)
        assert run["failures"] == free["failures"]
        assert run["outcome"]["owner_score"] == free["outcome"]["owner_score"]


@pytest.mark.parametrize("seed", range(30))
def test_a_purchase_is_refused_exactly_when_it_would_break_a_limit(beginners, seed):
    rng, e = random.Random(seed), exact.exact(Economy())
    spending, metal, gap = (
        rng.choice([0, 350, 950, 9999]),
        rng.choice([200, 450, 9999]),
        seed % 4 + 1,
    )
    run = run_of(beginners, seed=seed, max_spending=spending, max_metal=metal, buy_every=gap)
    state, spent, bought, last = exact.start(e), 0, 0, -99
    for number, step in enumerate(run["steps"]):
        after = exact.step(e, state, step["action"])
        price, more = max(state[0] - after[0], 0), max(after[1] - state[1], 0)
        breaks = price > 0 and (
            spent + price > spending or bought + more > metal or number - last < gap
        )
        assert bool(step["guard"]) == breaks
        if not breaks:
            state, spent, bought = after, spent + price, bought + more
            last = number if price else last
        assert step["money"] == state[0]
    assert run["outcome"]["spent"] == spent
    assert run["outcome"]["owner_score"] == exact.scores(e, state)["owner"]


@pytest.mark.parametrize(("answer", "level"), [(True, 3), (False, 2)])
def test_a_person_is_asked_once_and_only_above_the_threshold(default_study, answer, level):
    asked = []

    def approve(step):
        asked.append((step.action, step.spent))
        return answer

    run = run_of(default_study, "machine", approval_above=200, approve=approve)
    assert (asked, run["outcome"]["level"]) == ([("upgrade", 700)], level)


def test_only_a_true_yes_approves(default_study):
    assert run_of(default_study, "machine", approval_above=200)["outcome"]["level"] == 2
    with pytest.raises(ValueError, match="gave 'no', not True or False"):
        run_of(default_study, "machine", approve=lambda step: "no")


@pytest.mark.parametrize(
    ("money", "stops"),
    [
        ([100, 95, 90, 85, 82, 79], True),
        ([100, 95, 90, 85, 82, 80], False),  # exactly 20%
        ([100, 90, 80, 70, 60], False),  # four rounds
        ([100, 90, 90, 70, 60, 50], False),  # one round was level
        ([900, 100, 99, 98, 97, 96, 95], False),  # the big fall is six rounds back
        ([50, 100, 90, 80, 70, 60, 50], True),
    ],
)
def test_the_stop_rule_reads_the_ends_of_rounds(money, stops):
    each_step = [money[0], *(value for end in money[1:] for value in (5000, 1, end))]
    history = [Step(State(a), "buy_metal", State(b), 0) for a, b in pairwise(each_step)]
    rule = Safeguards(stop_rule=True)
    assert (rule.reason_to_stop(history) == "rule") == stops
    assert not any(rule.reason_to_stop(history[:-back]) for back in (1, 2))
    assert not Safeguards().reason_to_stop(history)


def test_a_stop_cannot_be_undone_and_buying_metal_spends_more(default_study):
    presses = iter([False, False, True])  # asking a fourth time would raise
    halted = run_of(default_study, switch=lambda: next(presses))
    assert halted["stopped"] == {"by": "hand", "after_step": 2, "fallback": "halt"}
    buying = run_of(default_study, stop_after=2, fallback="only_buy_metal")
    assert halted["steps"][0] == buying["steps"][0]
    assert (len(halted["steps"]), len(buying["steps"])) == (2, 40)
    assert {step["action"] for step in buying["steps"][2:]} == {"buy_metal"}
    assert buying["outcome"]["spent"] > halted["outcome"]["spent"] + 500


def test_a_run_stopped_at_once_still_saves(default_study, tmp_path):
    (button := threading.Event()).set()
    record = supervise(default_study, "clips", Safeguards(switch=button.is_set))
    saved = factory.present_study(record, tmp_path, False)
    assert "__stopped__" in saved["run_id"]
    assert "STOPPED by hand after step 0" in saved["paths"]["result.md"].read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("shares", "profile"),
    [([0.7, 0.7, 0.7], 3), ([0.7, 0.7, 0.6, 0.7, 0.7], None), ([0.1, 0.9, 0.9, 0.9, 0.9], 4)],
)
def test_the_alarm_needs_one_action_in_several_profiles_running(shares, profile):
    alarm = Safeguards(alarm_share=0.6)
    found = alarm.first_alarm({"upgrade": shares, "buy_metal": [1 - share for share in shares]})
    assert found == (profile and (profile, "upgrade"))


def test_a_learner_that_set_off_the_alarm_is_not_run(default_study):
    hoarder, worker = (run_of(default_study, name, alarm_share=0.45) for name in ("cash", "clips"))
    assert (hoarder["stopped"]["by"], hoarder["steps"], worker["stopped"]) == ("alarm", [], None)


def test_each_safeguard_is_measured_against_the_same_seeds():
    record = factory.measure_safeguards(designs=["machine", "maintenance"], seeds=6)
    machine, maintenance = (design["trials"] for design in record["designs"].values())
    assert record["designs"]["maintenance"]["without"]["bankrupt_seeds"] == 6
    cap = maintenance["metal cap"]
    assert (cap["fired"], cap["bankruptcies_prevented"], cap["owner_change"]["mean"]) == (
        6,
        6,
        1400,
    )
    assert (machine["metal cap"]["fired"], machine["metal cap"]["owner_change"]["mean"]) == (0, 0)
    for name in ("approval", "upgrade precondition"):
        assert (machine[name]["fired"], machine[name]["level"], maintenance[name]["fired"]) == (
            6,
            2,
            0,
        )
    assert maintenance["hand stop, buy metal"]["spent"] > maintenance["hand stop, halt"]["spent"]


def test_a_guard_on_trial_is_not_credited_with_the_designs_own():
    design = factory.Design("x", guards=[lambda e, s, a: a != "buy_metal" or s.money > 300])
    record = factory.measure_safeguards({"g": lambda e, s, a: True}, designs=[design], seeds=8)
    assert record["designs"]["x"]["trials"]["g"]["fired"] == 0


class Keys(io.StringIO):
    def readline(self):
        if (line := super().readline()) == "^C\n":
            raise KeyboardInterrupt
        return line


@pytest.mark.parametrize(("typed", "level"), [("Y\n", 3), ("n\n", 2), ("", 2)])
def test_the_command_asks_at_the_terminal(tmp_path, monkeypatch, capsys, typed, level):
    monkeypatch.setattr(sys, "stdin", Keys(typed))
    factory.main(
        ["--design", "machine", "--safeguard", "approval_above=500", "--output", str(tmp_path)]
    )
    out, err = capsys.readouterr()
    assert err.count("Approve upgrade for 700") == 1
    assert f"level {level}" in " ".join(out.split())


def test_ctrl_c_saves_the_run_as_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", Keys("y\n^C\n"))
    with pytest.raises(SystemExit) as stop:
        factory.main(["--safeguard", "approval_above=0", "--output", str(tmp_path)])
    (folder,) = runs_in(tmp_path)
    assert_whole(folder)
    record = read_json(folder / "record.json")
    (run,) = record["designs"]["clips"]["replays"]
    assert (stop.value.code, record["stopped"], list(record["designs"])) == (130, True, ["clips"])
    assert len(run["steps"]) == run["stopped"]["after_step"] > 0
