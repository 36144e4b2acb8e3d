import json
import os
import re
import shutil
import tempfile
from datetime import datetime

import numpy as np
import pytest
from helpers import assert_whole, contents, read_json, runs_in, save_door_run

import lab10_action_feedback as lab
from door_environment import DoorEnvironment
from lab10.output import folders
from lab10.output.folders import load_q_tables, save_baseline, save_run
from paperclip_qlearning import present_study, study

OLD = {"trajectories.json": b"old", "report.html": b"old", "paperclip/record.json": b"old"}
NEW = dict.fromkeys([*OLD, "figure.png"], b"new")


def test_a_single_run(tmp_path):
    saved = save_door_run(tmp_path)
    folder, record = saved["directory"], saved["record"]
    assert runs_in(tmp_path) == [folder] == [tmp_path / saved["run_id"]]
    assert re.fullmatch(r"button__approach__\d{8}T\d{6}\.\d{6}Z__[0-9a-f]{8}", folder.name)
    names = ["record.json", "candidate-weights.png", "result.md", "report.html", "sha256.json"]
    assert saved["paths"] == {name: folder / name for name in names}
    assert_whole(folder)
    assert read_json(folder / "record.json") == record
    assert record["format_version"] == 1
    expected = {
        "kind": "actual_independent_rule_environment_execution",
        "truth_selected_by_experimenter": "button",
        "intervention": "approach",
        "shared_history": ["both", "wait_far"],
        "trained_parameters": 0,
        "run_id": folder.name,
    }
    assert expected.items() <= record["identity"].items()
    made = datetime.fromisoformat(record["identity"]["generated_at_utc"])
    assert made == datetime.fromisoformat(folder.name.split("__")[2])


def test_a_record_keeps_the_prior_and_costs_that_the_episode_ran_with(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(lab.COST, "both", 0.5)
        episode = lab.controller_episode(
            DoorEnvironment().step, prior={"button": 3, "proximity": 1}
        )
    record = lab.present_intervention(episode, "button", "approach", tmp_path, False)["record"]
    assert record["identity"]["prior"] == {"button": 0.75, "proximity": 0.25}
    assert record["identity"]["action_costs"]["both"] == 0.5
    assert record["next_action"] == "both"


@pytest.mark.parametrize(
    ("controller", "truth", "intervention", "cause"),
    [
        (lab.controller_episode, "proximity", "approach", "contradicts the truth 'proximity'"),
        (lab.controller_episode, "button", "both", "was 'approach', not 'both'"),
        (lab.controller_episode, "../x", "approach", "Unknown truth"),
        (lab.memory_controller, "button", "approach", "no intervention"),
    ],
)
def test_wrong_labels_are_refused(tmp_path, controller, truth, intervention, cause):
    with pytest.raises(ValueError, match=cause):
        lab.present_intervention(controller(DoorEnvironment().step), truth, intervention, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_saved_record_keeps_its_truth_and_gets_a_new_identity(tmp_path):
    record = save_door_run(tmp_path, "button", "both")["record"]
    with pytest.raises(ValueError, match="saved with the truth 'button'"):
        lab.present_intervention(record, "proximity", "both", tmp_path)
    again = lab.present_intervention(record, "button", "both", tmp_path, False)
    assert again["record"]["identity"]["run_id"] == again["run_id"] != record["identity"]["run_id"]


def test_a_run_never_replaces_another(tmp_path):
    save_run(tmp_path, "same", {"a": b"first"})
    before = contents(tmp_path)
    with pytest.raises(OSError, match="same"):
        save_run(tmp_path, "same", {"a": b"second"})
    assert contents(tmp_path).items() >= before.items()
    assert b"second" in contents(tmp_path).values()  # a finished run is never deleted


def test_a_baseline_replaces_its_own_files_and_leaves_the_rest(tmp_path):
    save_baseline(tmp_path, OLD)
    (tmp_path / "notes.txt").write_bytes(b"mine")
    (tmp_path / "report.html").write_bytes(b"new")  # as if an earlier save had stopped halfway
    save_baseline(tmp_path, NEW)
    assert (NEW | {"notes.txt": b"mine"}).items() <= contents(tmp_path).items()


@pytest.mark.parametrize("name", ["report.html", "sha256.json", "figure.png", "paperclip"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_baseline_refuses_a_file_in_its_way(tmp_path, name, earlier):
    if earlier:
        save_baseline(tmp_path, OLD)
        shutil.rmtree(tmp_path / name, ignore_errors=True)
    (tmp_path / name).write_bytes(b"[]")
    before = contents(tmp_path)
    with pytest.raises(OSError, match=f"{name} is (in the way|not a folder)"):
        save_baseline(tmp_path, NEW)
    assert contents(tmp_path) == before


def test_a_baseline_does_not_take_a_run_folder_for_its_own(tmp_path):
    folder = save_door_run(tmp_path)["directory"]
    with pytest.raises(FileExistsError, match="is in the way"):
        save_baseline(folder, NEW)
    assert_whole(folder)


def test_a_second_user_can_save_while_the_first_users_lock_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "getuid", lambda: 1001, raising=False)
    save_baseline(tmp_path / "out", OLD)
    first_lock = folders.get_lock_path(tmp_path / "out")
    first_lock.unlink(missing_ok=True)
    first_lock.mkdir()  # nobody can open this as a file, not even root

    monkeypatch.setattr(os, "getuid", lambda: 1002)
    save_baseline(tmp_path / "out", NEW)
    assert NEW.items() <= contents(tmp_path / "out").items()


def test_a_baseline_is_saved_on_a_system_without_user_ids(tmp_path, monkeypatch):
    save_baseline(tmp_path, OLD)
    monkeypatch.delattr(os, "getuid", raising=False)
    save_baseline(tmp_path, NEW)
    assert NEW.items() <= contents(tmp_path).items()


@pytest.mark.parametrize("copy", [dict.copy, lambda record: json.loads(json.dumps(record))])
def test_a_copy_of_a_study_saves_its_q_tables(tmp_path, copy):
    record = study(["cash"], seeds=2, episodes=5)
    original, copied = (present_study(r, tmp_path, False) for r in (record, copy(record)))
    tables = load_q_tables(copied["directory"])
    assert tables["cash"].shape == (2, 192, 4)
    assert tables["cash"].any()
    assert np.array_equal(tables["cash"], load_q_tables(original["paths"]["q-tables.npz"])["cash"])


def test_a_folder_is_named_after_its_run(awkward_runs):
    names = {run.name.rsplit("__", 2)[0] for run in runs_in(awkward_runs)}
    kinds = ("paperclip", "paperclip_sweep", "paperclip_causes", "paperclip_safeguards")
    assert {f"{kind}__2-designs" for kind in kinds} < names
    cut = "很长的名字很长的名字很长的"  # 39 bytes, as a label may have at most 40
    assert {"comparison", "observe__1-1--x---json", f"{cut}__{cut}"} < names
