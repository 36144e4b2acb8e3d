"""How a report writes numbers, steps and settings."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from lab10.i18n import amount, tr
from lab10.output.style import interval
from lab10.records import Estimate


def with_interval(estimate: Estimate) -> str:
    if estimate["low"] == estimate["high"]:  # one seed, or only one possible value
        return amount(estimate["mean"])
    mean, low, high = map(amount, interval(estimate))
    return tr("{mean} ({low} to {high})", mean=mean, low=low, high=high)


def span(values: Iterable[float]) -> str:
    """Write the lowest and the highest value, or only one if they look the same."""
    low, high = amount(min(values := list(values))), amount(max(values))
    return low if low == high else tr("{low} to {high}", low=low, high=high)


def signed(value: float) -> str:
    return f"+{amount(value)}" if value > 0 else amount(value)


def percent(share: float) -> str:
    """Write a share, but never round it to 0% or 100%.

    >>> percent(0.984), percent(0.9999), percent(0.99999), percent(1e-5), percent(1)
    ('98%', '99.99%', '>99.99%', '<0.01%', '100%')
    """
    if 0 < share < 0.0001 or 0.9999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share in (0, 1) else f"{share:.2%}"


def short_weight(weight: float) -> str:
    """Write a weight in four characters at most, but never round it to 0 or 1.

    >>> [short_weight(weight) for weight in (0.0, 0.004, 0.5, 0.994, 1.0)]
    ['0', '<.01', '0.5', '>.99', '1']
    """
    return "<.01" if 0 < weight < 0.01 else ">.99" if 0.99 < weight < 1 else f"{round(weight, 2):g}"


def step_ranges(steps: Sequence[int]) -> str:
    """List some steps, and join those that follow each other.

    >>> step_ranges([2, 5, 6, 7])
    'steps 2, 5-7'
    """
    groups = groupby(enumerate(steps), lambda pair: pair[1] - pair[0])
    ranges = ([step for _, step in group] for _, group in groups)
    text = ", ".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in ranges)
    return tr("steps {listed}", listed=text) if len(steps) > 1 else tr("step {listed}", listed=text)


def setting_text(value: object) -> str:
    """Write a setting in full, as a user would type it.

    >>> setting_text([0.0, 150.0, 0.25])
    '(0, 150, 0.25)'
    """
    if isinstance(value, list):
        return f"({', '.join(map(setting_text, value))})"
    return str(value).removesuffix(".0")


def yes_or_no(answer: object) -> str:
    return tr("yes") if answer else tr("no")
