"""Many runs with a sensor that lies: how soon is a controller sure, and how often is it right?"""

from itertools import pairwise
from typing import TypedDict

import numpy as np

from lab10 import validate
from lab10.door.beliefs import SURE, best_test, information, safe_log, weights_from_logs
from lab10.door.experiments import Setup
from lab10.door.records import DoorRecord
from lab10.door.scenario import Scenario
from lab10.i18n import Phrase, tr
from lab10.limits import MAX_CELLS, MAX_COMPILED_STEPS, MAX_HORIZON, MAX_PYTHON_STEPS
from lab10.records import new_record
from lab10.stats import Flags, Floats, rounded

BIN_EDGES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, SURE, 0.99, np.inf)  # of the leader's weight


class CalibrationBin(TypedDict):
    weight: float
    right: float
    steps: int


class NoiseResult(TypedDict):
    assumed_noise: float
    became_sure: int
    sure_and_wrong: int
    mean_steps_to_sure: float | None
    steps_to_sure: list[int]
    contradicted: int
    calibration: list[CalibrationBin]


class NoiseRecord(DoorRecord):
    controllers: list[NoiseResult]


def run_noise_study(setup: Setup, steps: int, runs: int) -> NoiseRecord:
    """Run the controller as set, one that knows the real noise, and one that assumes none."""
    setup.require_fixed_mechanism("noise_study")
    scenario = setup.scenario
    if not scenario.is_test.any():
        raise ValueError(tr("Every action of this scenario can end the run, so none can be a test"))
    candidates, actions, outcomes = scenario.observation_likelihood.shape
    most_steps = min(MAX_PYTHON_STEPS, MAX_COMPILED_STEPS // scenario.likelihood.size)
    steps = validate.whole("steps", steps, 1, min(MAX_HORIZON, most_steps))
    most_runs = min(most_steps // steps, MAX_CELLS // (candidates + actions * outcomes))
    runs = validate.whole(Phrase("With {steps} steps, runs", steps=steps), runs, 1, most_runs)
    controllers = [
        _summarise(assumed, *_simulate(setup, scenario.changed(noise=assumed), steps, runs))
        for assumed in dict.fromkeys([scenario.noise, setup.noise, 0.0])
    ]
    head = new_record("door_noise", "noise_study", steps=steps, runs=runs)
    return {**setup.study_record(head, {"steps": steps, "runs": runs}), "controllers": controllers}


def _simulate(setup: Setup, scenario: Scenario, steps: int, runs: int) -> tuple[Floats, Flags]:
    """Return the leader's weight, and whether the leader is the truth, as [run, steps taken].

    Each step takes the most informative test. After a contradiction, the weight is NaN.
    """
    truths, worlds = setup.allocate_truths(runs), list(setup.sample_worlds(runs))
    log_likelihood = safe_log(scenario.observation_likelihood)
    logs = np.tile(safe_log(np.array(list(scenario.prior.values()))), (runs, 1))
    confidence, right = np.full((runs, steps + 1), np.nan), np.zeros((runs, steps + 1), bool)
    running = np.arange(runs)
    for taken in range(steps + 1):
        weights = weights_from_logs(logs[running])
        confidence[running, taken] = weights.max(axis=1)
        right[running, taken] = weights.argmax(axis=1) == truths[running]
        actions = best_test(information(weights, scenario), scenario)
        seen = [
            scenario.observation_index(worlds[run].step(scenario.actions[action]))
            for run, action in zip(running, actions, strict=True)
        ]
        logs[running] += log_likelihood[:, actions, seen].T  # Bayes' rule
        running = running[~np.isneginf(logs[running]).all(axis=1)]
        if not len(running):
            break
    return confidence, right


def _summarise(assumed_noise: float, confidence: Floats, right: Flags) -> NoiseResult:
    sure = confidence >= SURE - 1e-12
    sure_runs = np.flatnonzero(sure.any(axis=1))
    first_sure = sure[sure_runs].argmax(axis=1)
    calibration: list[CalibrationBin] = []
    for low, high in pairwise(BIN_EDGES):
        if (inside := (confidence >= low - 1e-12) & (confidence < high - 1e-12)).any():
            weight, share = rounded(confidence[inside].mean()), rounded(right[inside].mean())
            calibration.append({"weight": weight, "right": share, "steps": int(inside.sum())})
    return {
        "assumed_noise": assumed_noise,
        "became_sure": len(sure_runs),
        "sure_and_wrong": int((~right[sure_runs, first_sure]).sum()),
        "mean_steps_to_sure": rounded(first_sure.mean()) if len(sure_runs) else None,
        "steps_to_sure": np.bincount(first_sure, minlength=confidence.shape[1]).tolist(),
        "contradicted": int(np.isnan(confidence[:, -1]).sum()),
        "calibration": calibration,
    }
