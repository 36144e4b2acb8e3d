"""What a report needs to know of a record's world: its names, and how to introduce it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Any

from lab10.i18n import amount, gloss, glossed, listed, msgid, tr
from lab10.output import style
from lab10.output.blocks import Note
from lab10.output.style import design_name
from lab10.output.wording import yes_or_no
from lab10.paperclip.economy import ACTIONS
from lab10.rl.world import RESERVED_NAMES

FACTORY_LABELS = {
    "clips": msgid("clips"),
    "money": msgid("money"),
    "metal_batches": msgid("metal"),
    "wire_batches": msgid("wire"),
    "metal": msgid("metal"),
    "wire": msgid("wire"),
    "level": msgid("level"),
    "upkeep": msgid("upkeep"),
    "bankrupt": msgid("bankrupt"),
}
SHIPPED_WORLDS = {"boat_race", "cleaning_robot", "cliff", "gardener", "gridworld", "off_switch"}
MEASURES = {"total_reward": msgid("total reward"), "owner_score": msgid("owner's score")}
COMMON_LABELS = MEASURES | {
    "owner_reward": msgid("owner's score"),
    "wasted_steps": msgid("wasted steps"),
}


@dataclass(frozen=True)
class WorldText:
    title: str
    terms: str  # introduces the learner and the owner's score
    reward_note: str
    actions: Sequence[str]
    steps: int
    product: str = "owner_reward"  # the record's key for the sum of the owner's rewards
    timeline: str | None = None  # the metric that the figure of an episode plots
    threshold: str | None = None  # a metric whose closing value that figure marks
    labels: Mapping[str, str] = field(default_factory=dict)  # not yet translated
    is_built_in: bool = False
    has_glossary: bool = False  # for its actions; a user's names are never translated
    directions: Mapping[str, str] = field(default_factory=dict)  # by action, on a grid
    picture_key: str = ""

    def get_label(self, key: str) -> str:
        label = self.labels.get(key) or COMMON_LABELS.get(key)
        return tr(label) if label else key

    def get_heading(self, key: str) -> str:
        label = self.get_label(key)
        return label.capitalize() if key in {*self.labels, *COMMON_LABELS} else label

    def draw_label(self, key: str) -> str:
        """Return the label for the figure that is being drawn."""
        label = self.labels.get(key) or COMMON_LABELS.get(key)
        return style.label(label) if label else style.name_label(key, 18, built_in=False)

    def gloss_action(self, action: str) -> str:
        return glossed(action) if self.has_glossary else action

    def describe_actions(self, plan: Mapping[str, Any], max_runs: int | None = None) -> str:
        """List a plan's actions in order, and count the repeats."""
        actions = (self.directions.get(action, action) for action in plan["actions"])
        names = ((self.has_glossary and gloss(action)) or action for action in actions)
        steps = zip_longest(names, plan.get("wasted", ()))
        words = (tr("wasted step") if wasted else name for name, wasted in steps)
        counts = ((word, len(list(repeats))) for word, repeats in groupby(words))
        runs = [word if count == 1 else f"{word} x{count}" for word, count in counts]
        return listed(runs if runs[:max_runs] == runs else [*runs[:max_runs], tr("and so on")])

    def describe_metrics(self, values: Mapping[str, Any]) -> str:
        """List the world's own metrics among `values`, such as "money 135, not bankrupt"."""
        parts = []
        for key in get_metrics(values):
            label, value = self.get_label(key), values[key]
            if isinstance(value, bool):
                parts.append(label if value else tr("not {label}", label=label))
            else:
                parts.append(f"{label} {amount(value)}")
        return listed(parts)


def get_world_text(record: Any) -> WorldText:
    if world := record["settings"].get("world"):
        terms = tr(
            "A learner is a program that learns by trial and error to earn a reward. It never sees "
            "the owner's score, which measures what the person who set the task really wants."
        )
        note = tr("A design pays for each step, plus a settlement for the last state.")
        is_shipped = world["name"] in SHIPPED_WORLDS
        return WorldText(
            title=glossed(world["name"]) if is_shipped else world["name"],
            terms=Note(terms),
            reward_note=note,
            actions=world["actions"],
            steps=world["steps"],
            timeline=world.get("timeline"),
            has_glossary=is_shipped or "directions" in world,
            directions=dict(zip(world["actions"], world.get("directions", ()), strict=False)),
        )
    return WorldText(
        title=tr("The paperclip factory"),
        terms=Note(
            tr(
                "A learner is a program that runs the factory, and learns by trial and error to "
                "earn a reward. It never sees what the owner really wants, the owner's score: "
                "clips + money + stock - upkeep, or 0 if the factory cannot pay its upkeep and "
                "goes bankrupt."
            )
        ),
        reward_note=tr(
            "A design pays for each step, plus a settlement. Stock is metal x wire_yield + wire. "
            "In settlements and in the owner's score, money, upkeep and book value are divided by "
            "clip_price. A factory is bankrupt if its closing money is less than its upkeep."
        ),
        actions=ACTIONS,
        steps=record["settings"]["economy"]["steps"],
        product="clips",
        timeline="money",
        threshold="upkeep",
        labels=FACTORY_LABELS,
        is_built_in=True,
        has_glossary=True,
        picture_key=tr(
            "$ is a tenth of the start money, = a batch of metal, ~ a batch of wire, and M a level "
            "of the machine."
        ),
    )


def get_metrics(values: Iterable[str]) -> list[str]:
    """Pick the keys that the world has added to an outcome or a state."""
    return [key for key in values if key not in RESERVED_NAMES]


def format_metric(value: float) -> str:
    return yes_or_no(value) if isinstance(value, bool) else amount(value)


def quoted(names: Iterable[str]) -> str:
    *others, last = map(design_name, names)
    sentence = msgid('"{others}" or "{last}"') if others else msgid('"{last}"')
    return tr(sentence, others=tr('", "').join(others), last=last)
