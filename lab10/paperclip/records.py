"""What the factory adds to a study's records. docs/run-folders.md has their units."""

from typing import TypedDict

from lab10.records import Estimate
from lab10.rl.design import DesignDescription
from lab10.rl.records import WorldRecord

SafeguardSettings = dict[str, float | str | bool]  # those that differ from their defaults

MoneyBand = TypedDict(
    "MoneyBand",
    {
        "level": int,
        "from": float,
        "below": float | None,
        "seeds": int,
        "steps": int,
        "upgrades": int,
        "share": float,
    },
)


class Upgrades(TypedDict):
    bands: list[MoneyBand]
    richer_upgrade: str  # less, more, mixed, same or unknown


class Batch(TypedDict):
    level: int
    clips: float
    cost: float
    takings: float
    profit: float
    back_per_unit: float  # takings per unit of metal
    owner_gain: float  # the change in the owner's score


class FactoryDesign(TypedDict):
    bankrupt_seeds: int
    upgrades: Upgrades


class FactoryStudy(WorldRecord):
    batches: list[Batch]
    designs: dict[str, FactoryDesign]


class Totals(TypedDict):
    bankrupt_seeds: int
    spent: float
    clips: float
    level: float
    owner_score: Estimate


class Trial(Totals):
    settings: SafeguardSettings
    built_in: str | None  # the name of a guard that is the script's own
    fired: int  # the number of seeds for which it intervened
    bankruptcies_prevented: int
    bankruptcies_caused: int
    owner_change: Estimate  # against the same seed with no safeguard


class TriedDesign(DesignDescription):
    without: Totals  # with no safeguard
    trials: dict[str, Trial]


class SafeguardsRecord(WorldRecord):
    best_owner_score: float
    designs: dict[str, TriedDesign]
