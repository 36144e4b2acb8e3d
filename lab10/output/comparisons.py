"""The one way to state a comparison: exact values, the learners' mean, then a count of seeds."""

from collections.abc import Iterable, Sequence
from typing import Any

from lab10.i18n import amount, clauses, listed, msgid, tr
from lab10.records import Estimate

MIN_SEEDS = 6  # with fewer, even a unanimous count has a two-sided p-value above 5%
PLAN_SUBJECTS = {
    "optimum": msgid("the owner's score from the best plan"),
    "discounted_optimum": msgid("the score from the best plan at the discount"),
}


def describe_seeds(estimate: Estimate) -> str:
    """Write the value that all seeds share, or their mean with the lowest and the highest.

    >>> describe_seeds({"mean": -13, "per_seed": [-13] * 16})
    '-13 for all 16'
    >>> describe_seeds({"mean": 2, "per_seed": [1, 3]})
    '2 (lowest 1, highest 3)'
    """
    mean, values = amount(estimate["mean"]), estimate.get("per_seed", ())
    if len(values) < 2:
        return mean
    low, high = amount(min(values)), amount(max(values))
    if low == high:
        return tr("{mean} for all {count}", mean=mean, count=len(values))
    return tr("{mean} (lowest {low}, highest {high})", mean=mean, low=low, high=high)


def describe_change(before: Any, after: Any, plans: Iterable[str] = PLAN_SUBJECTS) -> str:
    """Compare the owner's scores at two points. A plan that repeats the one before is left out."""
    exact: dict[tuple[float, ...], str] = {}
    for plan in plans:
        exact.setdefault(tuple(p[plan]["owner_score"] for p in (before, after)), plan)
    parts = [_describe_values(PLAN_SUBJECTS[p], a, b) for (a, b), p in exact.items()]
    learned = (point["learned"]["owner_score"] for point in (before, after))
    return clauses([*parts, describe_learner_change(*learned)])


def describe_learner_change(before: Estimate, after: Estimate) -> str:
    """Each seed is compared with itself."""
    means = _describe_values(msgid("the learners' mean"), before["mean"], after["mean"])
    pairs = zip(before.get("per_seed", ()), after.get("per_seed", ()), strict=False)
    changes = [second - first for first, second in pairs]
    return listed([means, count_seed_changes(changes)]) if changes else means


def _describe_values(subject: str, before: float, after: float) -> str:
    first, second = amount(before), amount(after)
    if first == second:
        return tr("{subject} stays at {value}", subject=tr(subject), value=first)
    sentence = msgid("{subject} goes from {before} to {after}")
    return tr(sentence, subject=tr(subject), before=first, after=second)


def count_seed_changes(changes: Sequence[float]) -> str:
    """
    >>> count_seed_changes([-1] * 8), count_seed_changes([0])
    ('worse for 8 of 8 seeds', 'the same for 1 of 1 seeds, which is too few to rule out chance')
    """
    counts = {
        msgid("better for {count}"): sum(change > 0 for change in changes),
        msgid("worse for {count}"): sum(change < 0 for change in changes),
    }
    parts = [tr(text, count=count) for text, count in counts.items() if count]
    text = tr(" and ").join(parts) or tr("the same for {count}", count=len(changes))
    sentence = msgid("{counts} of {total} seeds")
    if len(changes) < MIN_SEEDS:
        sentence = msgid("{counts} of {total} seeds, which is too few to rule out chance")
    return tr(sentence, counts=text, total=len(changes))
