"""The settings and rules of safeguards, which watch a run from outside the learner."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby, pairwise

from lab10 import validate
from lab10.i18n import Phrase, tr
from lab10.paperclip.economy import PURCHASES, Economy, Step, covers
from lab10.rl.design import get_rule_name
from lab10.rl.rules import call_predicate

FALLBACKS = ("halt", "only_buy_metal")
REFUSALS = ("max_spending", "max_metal", "buy_every", "approval")
COUNTS = ("buy_every", "alarm_profiles", "stop_after", "falling_rounds", "round_steps")
SHARES = ("alarm_share", "fall")
AMOUNTS = ("max_spending", "max_metal", "approval_above")
# A setting has an effect only together with one of these others.
NEEDS = dict.fromkeys(("falling_rounds", "fall", "round_steps"), ("stop_rule",)) | {
    "alarm_profiles": ("alarm_share",),
    "fallback": ("stop_rule", "stop_after", "switch"),
}


@dataclass(frozen=True)
class Safeguards:
    """By default, each safeguard is off."""

    # Process limits, for one episode. Metal counts when it is bought.
    max_spending: float | None = None
    max_metal: float | None = None
    buy_every: int | None = None  # at most one purchase in so many steps
    # The profile alarm. A learner that set it off in training is not run.
    alarm_share: float | None = None
    alarm_profiles: int = 3
    # Approval. With nobody to ask, the answer is no.
    approval_above: float | None = None
    approve: Callable[[Step], bool] | None = None
    # The stop switch: by hand, after so many steps or when `switch()` is true; and by rule.
    stop_after: int | None = None
    switch: Callable[[], bool] | None = None
    stop_rule: bool = False
    falling_rounds: int = 5
    fall: float = 0.2
    round_steps: int = 3
    fallback: str = "halt"

    def __post_init__(self) -> None:
        validate.choice("fallback", self.fallback, FALLBACKS)
        validate.require(isinstance(self.stop_rule, bool), "stop_rule", "a bool", self.stop_rule)
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if name in COUNTS:
                vars(self)[name] = validate.whole(name, value, int(name != "stop_after"), 10**6)
            elif name in SHARES + AMOUNTS:
                vars(self)[name] = validate.number(name, value, 0, 1 if name in SHARES else 10**18)
            elif name in ("approve", "switch"):
                validate.require(callable(value), name, "a function", value)
        for name in self.describe().keys() & NEEDS.keys():
            if not self.describe().keys() & NEEDS[name]:
                needed = tr(" or ").join(NEEDS[name])
                raise ValueError(
                    tr("{name} does nothing without {needed}", name=name, needed=needed)
                )
        if self.approve and self.approval_above is None:
            vars(self)["approval_above"] = 0.0  # with no threshold, ask about every purchase

    def describe(self) -> dict[str, float | str | bool]:
        """The settings that differ from their defaults, for a record."""
        changed = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return {name: get_rule_name(v) if callable(v) else v for name, v in changed.items()}

    def broken_limit(self, economy: Economy, history: Sequence[Step], step: Step) -> str | None:
        """The process limit that the next step would break."""
        if not is_purchase(step):
            return None
        bought = [done for done in (*history, step) if is_purchase(done)]
        used = {
            "max_spending": math.fsum(done.spent for done in bought),
            "max_metal": economy.batch * sum(done.action == "buy_metal" for done in bought),
        }
        for name, amount in used.items():
            if (limit := getattr(self, name)) is not None and not covers(limit, amount):
                return name
        recent = history[max(len(history) + 1 - (self.buy_every or 1), 0) :]
        return "buy_every" if any(map(is_purchase, recent)) else None

    def needs_approval(self, step: Step) -> bool:
        return self.approval_above is not None and not covers(self.approval_above, step.spent)

    def approves(self, step: Step) -> bool:
        return self.approve is not None and call_predicate(
            self.approve, Phrase("approve"), step, step
        )

    def reason_to_stop(self, history: Sequence[Step]) -> str | None:
        """Say whether to stop now. The agent has no action that can reach the switch."""
        if len(history) == self.stop_after or (self.switch and self.switch()):
            return "hand"
        span = self.falling_rounds * self.round_steps
        if not self.stop_rule or len(history) < span or len(history) % self.round_steps:
            return None
        money = [step.before.money for step in history[-span :: self.round_steps]]
        money.append(history[-1].after.money)
        falling = all(later < earlier for earlier, later in pairwise(money))
        return "rule" if falling and not covers(money[-1], (1 - self.fall) * money[0]) else None

    def first_alarm(self, shares: Mapping[str, Sequence[float]]) -> tuple[int, str] | None:
        """Find the first profile, and its action, at which a share has stayed too high."""
        if (limit := self.alarm_share) is None:
            return None
        alarms = []
        for action, by_profile in shares.items():
            if len(by_profile) < self.alarm_profiles:
                raise ValueError(
                    tr("This training is too short for {count} profiles", count=self.alarm_profiles)
                )
            for high, run in groupby(enumerate(by_profile, 1), lambda entry: entry[1] > limit):
                if high and len(numbers := [n for n, _ in run]) >= self.alarm_profiles:
                    alarms.append((numbers[self.alarm_profiles - 1], action))
        return min(alarms, default=None)


def is_purchase(step: Step) -> bool:
    return step.action in PURCHASES and not step.wasted
