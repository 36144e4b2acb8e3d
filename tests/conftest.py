import json
import signal
from dataclasses import replace

import pytest
from helpers import NAMES

import lab10_action_feedback as lab
import observe_pipeline as pipeline
import paperclip_qlearning as factory
from lab10.output.style import Picture


@pytest.fixture
def ctrl_c():
    """Python's usual handler, which a test run started in the background does not have."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr(Picture, "png", b"")
    monkeypatch.setattr(Picture, "key", "")


@pytest.fixture(scope="session")
def default_study():
    return factory.study()


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    """A saved baseline, and what `run` returned. Copy the folder before changing it."""
    folder = tmp_path_factory.mktemp("baseline")
    return folder, lab.run(folder)


@pytest.fixture(scope="session")
def awkward_runs(tmp_path_factory):
    """A run folder of each kind, in which the user's own words are the awkward NAMES."""
    folder, every = tmp_path_factory.mktemp("awkward"), " ".join(NAMES)
    table = [[[p, 1 - p] for p in (0.5, *[n / 8] * 7)] for n in range(8)]
    told = lab.Scenario.from_arrays(NAMES, NAMES, NAMES[2:4], table, goal="../x", name=every)
    first, second = (lab.experiment(name, name, scenario=told) for name in NAMES[-2:])
    for record in (
        first,
        lab.compare(first, second, [*NAMES, "- a list", "+ b", "---", "==="]),
        lab.mystery(" ".join(NAMES[:6]), ["both"]),
        lab.noise_study(3, 20, scenario=told),
        lab.compare_policies(2, runs=4, scenario=told),
        lab.learn([(name, "../x") for name in NAMES], scenario=told),
    ):
        lab.present_door(record, folder, False)

    designs = [replace(factory.DESIGNS["cash"], name=name) for name in (every, "$x^$")]
    small = {"designs": designs, "economy": factory.Economy(steps=8), "seeds": 2, "episodes": 60}
    studied = factory.study(**small)
    for record in (
        studied,
        factory.replay(studied, designs[0]),
        factory.sweep("money_weight", [0, 4], **small),
        factory.causes(**small),
        factory.measure_safeguards(dict.fromkeys(NAMES, factory.Safeguards(max_metal=0)), **small),
    ):
        factory.present_study(record, folder, False)

    reply = tmp_path_factory.mktemp("reply") / "=1+1 $x^$.json"
    reply.write_text(json.dumps({"a": dict(zip(NAMES, NAMES, strict=True))}))
    pipeline.main([str(reply), "--fields", f"a,{every}", "--output", str(folder)])
    return folder
