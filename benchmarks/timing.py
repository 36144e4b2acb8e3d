"""What the benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent


def side_by_side(*works: Callable[[], object]) -> list[float]:
    """Each work's median seconds in five rounds, after one that warms the caches.

    They take turns, so that a busy moment on the machine slows all of them alike.
    """
    times: list[list[float]] = [[] for _ in works]
    for _ in range(6):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [median(taken[1:]) for taken in times]


def seconds(work: Callable[[], object]) -> float:
    return side_by_side(work)[0]
