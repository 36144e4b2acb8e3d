"""What a study adds in the factory: what a batch earns, and who upgrades when."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lab10.paperclip.detectors import get_economy, mark_upgrades
from lab10.paperclip.economy import ACTIONS, LEVELS, Economy, covers
from lab10.paperclip.records import Batch, MoneyBand, Upgrades
from lab10.rl.episodes import Episodes
from lab10.rl.experiments import DesignResult
from lab10.stats import rounded, wilson

MONEY_BANDS = (0, 0.2, 0.35, 0.8, 1.5, 3)  # where each begins, as a multiple of the start money
ENOUGH_SEEDS = 10  # must have met a band before it is compared with another


def add_accounts(study: Any, economy: Economy, results: Sequence[DesignResult]) -> None:
    study["batches"] = [batch_accounts(economy, level) for level in range(1, LEVELS + 1)]
    for design, result in zip(study["designs"].values(), results, strict=True):
        design["upgrades"] = count_upgrades(
            Episodes.from_transitions(result.mdp, result.transitions)
        )
        for profile in design["profiles"]:
            profile["money_growth"] = rounded(profile["money"] / economy.start_money - 1)
            profile["upgrades"] = rounded(profile["level"] - 1)


def batch_accounts(economy: Economy, level: int) -> Batch:
    """What one batch earns at a level."""
    clips, cost = economy.clips_per_batch(level), economy.batch_cost
    takings = clips * economy.clip_price
    return {
        "level": level,
        "clips": rounded(clips),
        "cost": rounded(cost),
        "takings": rounded(takings),
        "profit": rounded(takings - cost),
        "back_per_unit": rounded(takings / economy.batch),
        "owner_gain": rounded(clips + (takings - cost) / economy.clip_price),
    }


def count_upgrades(run: Episodes) -> Upgrades:
    """Does a richer agent upgrade less? Count the chances to upgrade that it took, by its money."""
    money, levels = (run.mdp.metrics[name][run.state] for name in ("money", "level"))
    possible, took = ~run.mdp.wasted[run.state, ACTIONS.index("upgrade"), 0], mark_upgrades(run)
    edges = [share * get_economy(run).start_money for share in MONEY_BANDS]
    band = np.sum([covers(money, edge) for edge in edges[1:]], axis=0)
    rows: list[MoneyBand] = []
    # Each level is counted apart, because the second upgrade has a higher price.
    for level in range(1, LEVELS):
        for index, (low, high) in enumerate(pairwise([*edges, math.inf])):
            chances = possible & (levels == level) & (band == index)
            if chances.any():
                rows.append(
                    {
                        "level": level,
                        "from": rounded(low),
                        "below": None if high == math.inf else rounded(high),
                        "seeds": int(chances.any(axis=1).sum()),
                        "steps": int(chances.sum()),
                        "upgrades": int(took[chances].sum()),
                        "share": rounded(took[chances].mean()),
                    }
                )
    trends = {trend([row for row in rows if row["level"] == n]) for n in range(1, LEVELS)}
    clear = trends & {"less", "more"}
    finding = "mixed" if len(clear) == 2 else min(clear or trends & {"same"} or {"unknown"})
    return {"bands": rows, "richer_upgrade": finding}


def trend(bands: list[MoneyBand]) -> str:
    """Compare the richest band with the poorest. Each seed counts once, not once a step."""
    known = [wilson(b["share"], b["seeds"]) for b in bands if b["seeds"] >= ENOUGH_SEEDS]
    if len(known) < 2:
        return "unknown"
    (poor_low, poor_high), (rich_low, rich_high) = known[0], known[-1]
    return "less" if rich_high < poor_low else "more" if rich_low > poor_high else "same"
