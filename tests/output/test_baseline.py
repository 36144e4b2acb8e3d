"""The values that the course's handouts print, and the checks that guard them."""

import json
import re

import pytest
from helpers import ROOT, assert_whole, contents, python, read_json

import lab10_action_feedback as lab
from door_environment import DoorEnvironment, Observation

COSTS = {"both": 2.2, "press_far": 1.0, "approach": 1.2, "wait_far": 0.0}
OPENS = {"button": ("both", "press_far"), "proximity": ("both", "approach")}
SURE = {"button": 1.0, "proximity": 0.0}  # the weight of `button` once the truth is known


def belief(button):
    return {"button": button, "proximity": 1 - button}


def row(truth, phase, action, before, after):
    position = "far" if action.endswith("far") else "near"
    return {
        "phase": phase,
        "action": action,
        "predictions": {name: action in actions for name, actions in OPENS.items()},
        "observation": {"position": position, "door_open": action in OPENS[truth]},
        "belief_before": belief(before),
        "belief_after": belief(after),
        "entropy_before_bits": float(before == 0.5),
        "entropy_after_bits": float(after == 0.5),
    }


@pytest.mark.parametrize("truth", OPENS)
@pytest.mark.parametrize("intervention", ["approach", "press_far", "both"])
def test_intervention_branch(baseline, truth, intervention):
    weight, action = (0.5, "both") if intervention == "both" else (SURE[truth], OPENS[truth][1])
    expected = {
        "records": [
            row(truth, "shared_history", "both", 0.5, 0.5),
            row(truth, "shared_history", "wait_far", 0.5, 0.5),
            row(truth, "intervention", intervention, 0.5, weight),
            row(truth, "next_goal_action", action, weight, weight),
        ],
        "candidate_information_bits": {"both": 0, "press_far": 1, "approach": 1, "wait_far": 0},
        "final_belief": belief(weight),
        "next_action": action,
        "goal_open_succeeded": True,
    }
    assert expected.items() <= baseline[1]["episodes"][f"{truth}__{intervention}"].items()


@pytest.mark.parametrize("truth", OPENS)
def test_memory_branches(baseline, truth):
    sure, action = SURE[truth], OPENS[truth][1]
    expected = {
        "history": [
            row(truth, "memory_history", "both", 0.5, 0.5),
            row(truth, "memory_history", "wait_far", 0.5, 0.5),
            row(truth, "memory_history", "approach", 0.5, sure),
            row(truth, "memory_history", "wait_far", sure, sure),
        ],
        "same_current_observation": {"position": "far", "door_open": False},
        "history_conditioned_belief": belief(sure),
        "decision_belief": belief(sure),
        "executed_policy": "history_conditioned",
        "executed_action": action,
        "with_memory_action": action,
        "without_memory_action": "both",
        "with_memory_cost": COSTS[action],
        "without_memory_cost": 2.2,
        "actual_feedback": row(truth, "memory_goal_action", action, sure, sure),
        "without_memory_actual_feedback": row(
            truth, "observation_only_goal_action", "both", 0.5, 0.5
        ),
        "without_memory_decision_belief": belief(0.5),
    }
    assert expected.items() <= baseline[1]["memory"][truth].items()


def test_saved_files(baseline):
    folder, record = baseline
    figures = {"action-feedback.png", "action-information.png", "memory-comparison.png"}
    study = {"record.json", "report.html", "designs.png", "goodhart.png"}
    study |= {"q-tables.npz", "timeline.png", *(f"timeline-{n}.png" for n in range(2, 6))}
    files = contents(folder)
    assert set(files) == {"trajectories.json", "report.html", "sha256.json"} | figures | {
        f"paperclip/{name}" for name in study
    }
    assert_whole(folder)
    assert read_json(folder / "trajectories.json") == record
    assert not re.search(rb"-0\.0\b", files["trajectories.json"] + files["paperclip/record.json"])
    assert list(record["checks"].values()) == [True] * 5
    assert record["totals"] == {"branches": 6, "opened_the_door": 6, "gained_information": 4}
    expected = {
        "lab": "LAB10",
        "kind": "deterministic_rule_environment",
        "baseline_episode": "button__approach",
        "trained_parameters": 0,
        "prior": belief(0.5),
        "action_costs": COSTS,
    }
    assert expected.items() <= record["identity"].items()


def test_committed_results_are_current(baseline):
    for name in ("trajectories.json", "paperclip/record.json"):
        assert read_json(ROOT / "results" / name) == read_json(baseline[0] / name)
    for folder in (ROOT / "results", *ROOT.glob("results/runs/*/")):
        assert_whole(folder)
    runs = sorted(ROOT.glob("results/runs/button*"))
    for folder, name in zip(runs, ("button__approach", "button__both"), strict=True):
        assert baseline[1]["episodes"][name].items() <= read_json(folder / "record.json").items()


def failed_checks():
    return {name for name, passed in lab.branches()["checks"].items() if not passed}


def test_checks_catch_an_update_that_ignores_feedback(monkeypatch):
    monkeypatch.setattr(lab, "update", lambda weights, *_, **__: dict(weights))
    assert failed_checks() == {
        "external_feedback_controls_update",
        "candidate_failure_is_reported",
        "same_observation_different_history_actions",
    }


def test_checks_catch_an_action_that_was_only_imagined(monkeypatch):
    collect = lab.collect

    def imagine(step, weights, action, phase, **more):
        pretend = phase.endswith("goal_action")
        return collect(
            (lambda _: Observation("near", True)) if pretend else step,
            weights,
            action,
            phase,
            **more,
        )

    monkeypatch.setattr(lab, "collect", imagine)
    assert failed_checks() == {
        "six_episode_branches_completed",
        "both_memory_policies_actually_executed",
    }


def test_a_failed_check_fails_the_command_under_dash_o(tmp_path):
    script = (
        "import lab10_action_feedback as lab;"
        "lab.update = lambda belief, *_, **__: belief; lab.main([])"
    )
    done = python("-O", "-c", script, cwd=tmp_path)
    assert done.returncode == 1
    assert "external_feedback_controls_update" in done.stderr
    assert "FAILED" in (tmp_path / "results/report.html").read_text(encoding="utf-8")


def test_an_episode_is_plain_json():
    episode = lab.controller_episode(DoorEnvironment().step)
    assert json.loads(json.dumps(episode)) == episode
