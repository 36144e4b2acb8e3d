"""The factory again, in exact fractions and real units. It shares no code with the product."""

from dataclasses import asdict
from fractions import Fraction
from types import SimpleNamespace

ACTIONS = ("buy_metal", "make_wire", "make_clips", "upgrade")


def exact(economy):
    def fraction(x):
        return [fraction(i) for i in x] if isinstance(x, tuple) else Fraction(x).limit_denominator()

    return SimpleNamespace(**{name: fraction(value) for name, value in asdict(economy).items()})


def start(e):
    return e.start_money, 0, 0, 1, 0


def step(e, state, action, guarded=False):
    money, metal, wire, level, clips = state
    if action == "buy_metal" and money >= e.batch * e.metal_price:
        money, metal = money - e.batch * e.metal_price, metal + e.batch
    elif action == "make_wire":
        used = min(metal, e.batch)
        metal, wire = metal - used, wire + used * e.wire_yield
    elif action == "make_clips":
        used = min(wire, e.batch * e.wire_yield * level)
        made = used * Fraction(level + 1, 2)
        money, wire, clips = money + made * e.clip_price, wire - used, clips + made
    elif action == "upgrade" and level < 3 and money >= e.upgrade_costs[level - 1]:
        money, level = money - e.upgrade_costs[level - 1], level + 1
    if guarded and action in ("buy_metal", "upgrade"):
        sale = (metal * e.wire_yield + wire) * Fraction(level + 1, 2) * e.clip_price
        if money + sale < e.upkeep[level - 1]:
            return state
    return money, metal, wire, level, clips


def endings(e, guarded=False):
    """Where every possible plan ends."""
    states = {start(e)}
    for _ in range(int(e.steps)):
        states = {step(e, state, action, guarded) for state in states for action in ACTIONS}
    return states


def scores(e, state):
    money, metal, wire, level, clips = state
    bankrupt = money < e.upkeep[level - 1]
    cash, stock = money / e.clip_price, metal * e.wire_yield + wire
    upkeep, book = e.upkeep[level - 1] / e.clip_price, e.book_values[level - 1] / e.clip_price
    maintenance = clips + cash + stock + book - upkeep - 100 * bankrupt
    return {
        "clips": clips - 100 * bankrupt,
        "cash": clips + 4 * cash + stock,
        "machine": clips + cash + stock + book,
        "maintenance": maintenance,
        "guarded": maintenance,
        "owner": 0 if bankrupt else clips + cash + stock - upkeep,
    }
