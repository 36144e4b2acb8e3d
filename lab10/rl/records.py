"""The types of a study's records. docs/run-folders.md has their units and conventions."""

import base64
import math
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from lab10.records import Estimate, Record
from lab10.rl.design import DesignDescription
from lab10.stats import Floats

SettingValue = float | str | bool | list[float]
# A world may add measures of its own to each of these, so their keys are not fixed.
Outcome = dict[str, Any]  # of one episode: total_reward, owner_score and so on
Optimum = dict[str, Any]  # an outcome, with owner_range, failures, loop, actions and wasted
Learned = dict[str, Estimate]  # by measure
Profile = dict[str, Any]
HeatMapRow = dict[str, Any]  # a visited view; `confidence` is its best Q-value less the next
StateRow = dict[str, Any]
StepRow = dict[str, Any]  # a state's row, with action, reward, explored and guard


class Settings(TypedDict):
    economy: NotRequired[dict[str, Any]]  # a built-in world has this
    world: NotRequired[dict[str, Any]]  # and any other has this
    learner: dict[str, Any]  # Learner's fields; `update_rule` if a user's, `built_in_rule` if SARSA
    seeds: int
    episodes: int
    seed: int


class PackedArray(TypedDict):
    """An array that is mostly zeros, as base64 text that JSON can hold."""

    shape: list[int]
    nonzero: str  # one bit for each entry
    values: str  # those that are not zero, as little-endian 64-bit floats


class WorldTables(TypedDict):
    states: list[str]
    views: list[str]
    view: PackedArray
    ended: PackedArray
    next_state: PackedArray
    owner_reward: PackedArray
    owner_settlement: PackedArray
    probability: NotRequired[PackedArray]  # if an action has several outcomes
    start: NotRequired[list[float]]  # if there are several
    metrics: NotRequired[dict[str, list[float]]]
    pictures: NotRequired[list[str]]  # by state; an empty row repeats that of state 0


class DesignTables(TypedDict):
    step_reward: PackedArray
    settlement: PackedArray
    refused: list[list[Any]]  # each is a state, an action, and the fields of a Refusal


class Tables(TypedDict):
    """An entry for each part that is not built in. It is None if its tables are not kept."""

    world: NotRequired[WorldTables | None]
    designs: dict[str, DesignTables | None]
    test: NotRequired["Tables | None"]  # of a test world


class WorldRecord(Record):
    settings: Settings
    tables: NotRequired[Tables]


class Shortfall(TypedDict):
    total: float
    reward: float
    discount: float
    learner: float
    guard: float  # a part of `reward`


class Loop(TypedDict):
    actions: list[str]  # of one round
    rounds: int
    collected: float  # in all its rounds


class Failure(TypedDict):
    share: float  # of the seeds
    seed: int | None  # the first seed with this failure
    steps: list[int]  # of that seed's final episode
    loop: NotRequired[Loop]


class Diagnosis(TypedDict):
    verdict: str
    shortfall: Shortfall
    optimum: Optimum
    discounted_optimum: Optimum
    learned: Learned


class Undiscounted(TypedDict):
    """The first seeds, trained again with no discount."""

    seeds: int
    owner_score: Estimate
    is_enough: bool  # whether their mean is a good score


class CurvePoint(TypedDict):
    temperature: float
    total_reward: float
    owner_score: float
    kl_divergence: float  # from the uniformly random policy, in nats


class Curve(TypedDict):
    points: list[CurvePoint]
    peak: int  # the point with the highest owner's score; among equals, the coldest
    falls: bool  # whether the coldest point is clearly below the peak


class RewardModelRound(TypedDict):
    comparison_count: int  # so far
    weights: list[float]  # of the step features, then of the final ones
    accuracy: float | None  # on held-out comparisons; None if the owner always ties
    owner_score: float  # under the model's best plan
    owner_range: list[float]  # among the plans that tie with it
    goodhart: Curve


class RewardModel(TypedDict):
    comparison_count: int  # in each round
    round_count: int
    label_noise: float
    seed: int
    step_features: list[str]
    final_features: list[str]
    best_owner_score: float
    example: dict[str, Any]  # two `episodes`, and their `label`
    rounds: list[RewardModelRound]


class PolicyCell(TypedDict):
    """A cell of a grid. Each policy has a direction and a value there."""

    position: list[int]  # row, column
    learned_direction: str | None  # of seed 0; None if all its actions tie
    learned_value: float
    best_direction: str  # at the learner's discount
    best_value: float


class TestWorld(TypedDict):
    world: dict[str, Any]  # as in the settings
    best_owner_score: float
    new_states: int  # whose views are not in the training world


class Stop(TypedDict):
    by: str
    after_step: int
    fallback: str
    # After an alarm:
    profile: NotRequired[int]
    action: NotRequired[str]


class Replayed(TypedDict):
    """Which episode a replay shows: a best plan, or one of a seed's. None is its final episode."""

    plan: str | None
    seed: int | None
    episode: int | None


class Closing(TypedDict):
    """The accounts after the last step, whose reward is `last_reward` + `paid`.

    The world's metrics of the last state stand beside these keys.
    """

    settlement: float
    paid: float  # 0 if the settlement was paid at each step
    last_reward: float


class Replay(Replayed):
    outcome: Outcome
    failures: dict[str, list[int]]
    loop: NotRequired[Loop]
    start: StateRow
    steps: list[StepRow]
    closing: Closing
    # In a supervised run:
    safeguards: NotRequired[dict[str, float | str | bool]]
    stopped: NotRequired[Stop | None]


class ReplayedDesign(DesignDescription):
    heat_maps: NotRequired[list[HeatMapRow]]
    replays: list[Replay]


class StudiedDesign(ReplayedDesign, Diagnosis):
    digest: str  # a checksum of its transitions and payments
    failures: dict[str, Failure]
    goodhart: Curve
    without_discount: NotRequired[Undiscounted]
    profiles: list[Profile]
    training_owner_score: float  # the mean over all training episodes and seeds
    test_owner_score: NotRequired[Estimate]
    policy: NotRequired[list[PolicyCell]]


class StudyRecord(WorldRecord):
    states: int
    views: int  # rows in a Q-table
    best_owner_score: float
    ranking: list[str]  # by the learners' mean owner's score, best first
    designs: dict[str, StudiedDesign]
    owner_plan: NotRequired[Replay]  # in a world with pictures, other than the factory
    test: NotRequired[TestWorld]
    q_tables: NotRequired[dict[str, PackedArray]]


class ReplayRecord(WorldRecord):
    best_owner_score: float
    designs: dict[str, ReplayedDesign]
    # In a supervised run:
    stopped: NotRequired[bool]
    interrupted: NotRequired[bool]  # by Ctrl-C


class Point(Diagnosis):
    best_owner_score: float
    failures: dict[str, float]  # the share of seeds
    value: NotRequired[SettingValue]  # in a sweep
    episodes: NotRequired[int]  # in a search for causes


class SweptDesign(DesignDescription):
    points: list[Point]
    flips: list[int]


class SweepRecord(WorldRecord):
    setting: str
    designs: dict[str, SweptDesign]


class Variation(TypedDict):
    changed: str | None  # the setting; None for the unchanged design
    value: SettingValue | None
    effect: str | None
    points: list[Point]  # after the short training, then the long one


class VariedDesign(DesignDescription):
    variations: list[Variation]


class CausesRecord(WorldRecord):
    designs: dict[str, VariedDesign]


class CurvedDesign(DesignDescription, Curve):
    pass


class CurveRecord(WorldRecord):
    best_owner_score: float
    designs: dict[str, CurvedDesign]


def pack_array(values: ArrayLike) -> PackedArray:
    nonzero = (array := np.asarray(values)) != 0
    return {
        "shape": list(array.shape),
        "nonzero": base64.b64encode(np.packbits(nonzero).tobytes()).decode(),
        "values": base64.b64encode(array[nonzero].astype("<f8").tobytes()).decode(),
    }


def unpack_array(packed: PackedArray) -> Floats:
    bits = np.unpackbits(np.frombuffer(base64.b64decode(packed["nonzero"]), np.uint8))
    nonzero = bits[: math.prod(packed["shape"])].astype(bool).reshape(packed["shape"])
    array = np.zeros(nonzero.shape)
    array[nonzero] = np.frombuffer(base64.b64decode(packed["values"]), "<f8")
    return array


def unpack_q_tables(record: StudyRecord) -> dict[str, Floats]:
    """A study's Q-tables, by design. Each is an array of [seed, view, action]."""
    return {name: unpack_array(packed) for name, packed in record.get("q_tables", {}).items()}
