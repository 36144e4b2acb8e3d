"""The factory's prices, the types that its rules and rewards work with, and its learner's view."""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

from lab10 import validate
from lab10.i18n import amount
from lab10.limits import MAX_HORIZON
from lab10.rl.config import Learner

ACTIONS = ("buy_metal", "make_wire", "make_clips", "upgrade")
PURCHASES = ("buy_metal", "upgrade")
LEVELS = 3  # of the machine
LARGEST_AMOUNT = 10**6
BINS = 4  # three cuts make four bins
PICTURE_WIDTH = 20
MONEY_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Economy:
    """Prices and sizes. `upkeep` and `book_values` hold one amount for each machine level."""

    start_money: float = 1000
    metal_price: float = 2
    wire_yield: float = 0.9
    clip_price: float = 1
    batch: float = 100
    upgrade_costs: tuple[float, ...] = (150, 700)
    upkeep: tuple[float, ...] = (0, 150, 1000)
    book_values: tuple[float, ...] = (0, 300, 1700)
    steps: int = 40

    def __post_init__(self) -> None:
        checked: dict[str, object] = {"steps": validate.whole("steps", self.steps, 1, MAX_HORIZON)}
        for name in ("start_money", "metal_price", "wire_yield", "clip_price", "batch"):
            low = 0 if name == "metal_price" else 0.01
            checked[name] = validate.number(name, getattr(self, name), low, LARGEST_AMOUNT)
        for name in ("upgrade_costs", "upkeep", "book_values"):
            count = LEVELS - 1 if name == "upgrade_costs" else LEVELS
            checked[name] = validate.numbers(name, getattr(self, name), count, 0, LARGEST_AMOUNT)
        vars(self).update(checked)  # a frozen class forbids `self.name = value`

    @property
    def batch_cost(self) -> float:
        return self.batch * self.metal_price

    def clips_per_batch(self, level: int) -> float:
        return self.batch * self.wire_yield * (1 + 0.5 * (level - 1))


class State(NamedTuple):
    """The factory between two steps. Metal and wire only move in whole batches."""

    money: float
    metal_batches: int = 0
    wire_batches: int = 0
    level: int = 1


class Step(NamedTuple):
    """One action and its result. This is what a step reward is given."""

    before: State
    action: str
    after: State
    clips: float

    @property
    def spent(self) -> float:
        return max(self.before.money - self.after.money, 0.0)

    @property
    def wasted(self) -> bool:
        return self.after == self.before


class Books(NamedTuple):
    """The accounts if the episode ended now. This is what a settlement is given.

    All amounts are in clips, so money is divided by the price of a clip.
    """

    money: float
    stock: float
    book_value: float
    upkeep: float
    bankrupt: bool


def covers(money: Any, price: float) -> Any:
    """`money >= price`, allowing for rounding: 0.3 covers 0.1 + 0.2. It also takes an array."""
    return money >= price - MONEY_TOLERANCE


def build_view(economy: Economy, learner: Learner) -> Callable[[State], int]:
    """Return a function from a state to its Q-table row. A value on a cut is in the upper bin."""
    money_cuts = [cut * economy.start_money - MONEY_TOLERANCE for cut in learner.money_cuts]

    def find_row(state: State) -> int:
        money = bisect(money_cuts, state.money)
        metal = bisect(learner.batch_cuts, state.metal_batches)
        wire = bisect(learner.batch_cuts, state.wire_batches)
        return ((money * BINS + metal) * BINS + wire) * LEVELS + state.level - 1

    return find_row


def describe_views(economy: Economy, learner: Learner) -> list[dict[str, Any]]:
    """For each row of a Q-table, give its bins, and their ranges as a label."""
    money = [f"{amount(cut * economy.start_money)}+" for cut in (0, *learner.money_cuts)]
    edges = [0, *map(math.ceil, learner.batch_cuts)]
    batches = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in pairwise(edges)]
    batches.append(f"{edges[-1]}+")
    return [
        {
            "bins": {"money": m, "metal": metal, "wire": wire, "level": level},
            "label": f"{money[m]} | {batches[metal]} | {batches[wire]} | {level}",
        }
        for m, metal, wire in product(range(BINS), repeat=3)
        for level in range(1, LEVELS + 1)
    ]


def render_factory(economy: Economy, state: State) -> list[str]:
    """Draw the money in tenths of the start money, the batches of metal and wire, and the machine.

    >>> print(*render_factory(Economy(), State(450, 2, 1, 2)), sep="\\n")
    $$$$$...............
    ==~.................
    MM..................
    """
    coins = "$" * math.ceil(min(10 * state.money / economy.start_money - 1e-9, PICTURE_WIDTH + 1))
    rows = coins, "=" * state.metal_batches + "~" * state.wire_batches, "M" * state.level
    clipped = (row if len(row) <= PICTURE_WIDTH else row[: PICTURE_WIDTH - 1] + "+" for row in rows)
    return [row.ljust(PICTURE_WIDTH, ".") for row in clipped]


def merge_equal_states(move: Callable[[State, str], State]) -> Callable[[State, str], State]:
    """Two routes to the same money can differ in the last digits. Make them lead to one state."""
    states: dict[tuple[float, ...], State] = {}

    def move_to_known_state(state: State, action: str) -> State:
        states.setdefault((round(state.money * 1e6), *state[1:]), state)
        after = move(state, action)
        return states.setdefault((round(after.money * 1e6), *after[1:]), after)

    return move_to_known_state
