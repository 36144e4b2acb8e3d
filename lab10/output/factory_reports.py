"""The two sections of a study's report that explain the factory's accounts."""

from lab10.i18n import amount, msgid, sentences, tr
from lab10.output.blocks import Block, Points, table
from lab10.output.style import design_name
from lab10.output.wording import percent
from lab10.paperclip.records import FactoryStudy, MoneyBand

UPGRADE_FINDINGS = {
    "less": msgid("Seen: it upgrades less when it is richer."),
    "more": msgid("Not seen: it upgrades more when it is richer."),
    "mixed": msgid("Seen at one level, and the reverse at the other."),
    "same": msgid("Not seen: the richest and the poorest band do not clearly differ."),
    "unknown": msgid(
        "Not seen, but hardly tested: too few seeds had the choice in two bands of one level."
    ),
}


def economy_blocks(record: FactoryStudy) -> list[Block]:
    batches = record["batches"]
    level = min((batch["level"] for batch in batches if batch["profit"] > 0), default=None)
    if level:
        profit = msgid(
            "A batch makes a profit from level {level} on: a unit of metal brings back up to "
            "{back} for {price}."
        )
    elif batches[-1]["profit"] < 0:
        profit = msgid(
            "Every batch loses money: a unit of metal brings back at best {back} for {price}."
        )
    else:
        profit = msgid(
            "No batch makes a profit: a unit of metal brings back at best its price of {price}."
        )
    back, price = batches[-1]["back_per_unit"], record["settings"]["economy"]["metal_price"]
    finding = tr(profit, level=level, back=amount(back), price=amount(price))
    counted_twice = tr(
        "The owner's score starts from equivalent assets (clips + money + stock), which count a "
        "clip twice: once as a clip, and once as its takings. So a batch can lose money and still "
        "raise the score."
    )
    rows = (
        [amount(b[key]) for key in ("level", "clips", "cost", "takings", "profit", "owner_gain")]
        for b in batches
    )
    return [
        sentences([finding, counted_twice]),
        table("Level|Clips from a batch|Cost|Takings|Profit|Adds to the owner's score", rows),
    ]


def upgrade_blocks(record: FactoryStudy) -> list[Block]:
    settings, findings, rows = record["settings"], [], []
    for name, design in record["designs"].items():
        findings.append(
            (design_name(name), tr(UPGRADE_FINDINGS[design["upgrades"]["richer_upgrade"]]))
        )
        for band in design["upgrades"]["bands"]:
            counts = f"{band['seeds']:,}", f"{band['steps']:,}", percent(band["share"])
            rows.append([design_name(name), str(band["level"]), _band_text(band), *counts])
    note = tr(
        "Only the steps of the final episodes at which an upgrade was possible count. Within a "
        "level, the richest band is compared with the poorest, by 95% intervals. To the learner, "
        "all amounts from {top} up look alike.",
        top=amount(settings["learner"]["money_cuts"][-1] * settings["economy"]["start_money"]),
    )
    bands = table("Design|Level|Money|Seeds|Steps|Share that upgraded", rows)
    return [Points(findings), note, bands]


def _band_text(band: MoneyBand) -> str:
    if band["below"] is None:
        return tr("{low} or more", low=amount(band["from"]))
    return tr("{low} to {high}", low=amount(band["from"]), high=amount(band["below"]))
