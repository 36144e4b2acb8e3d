"""The part of a study's report that says how a reward was learned."""

from typing import Any

from lab10.i18n import amount, listed, tr
from lab10.output import style
from lab10.output.blocks import Block, Table, table
from lab10.output.curve_figures import build_divergence_figure
from lab10.output.diagnosis_report import plan_score
from lab10.output.style import Picture, label
from lab10.output.wording import percent
from lab10.output.world_text import get_world_text, quoted
from lab10.rl.records import RewardModelRound, StudyRecord


def list_learned_designs(record: Any) -> list[str]:
    return [name for name, design in record["designs"].items() if "reward_model" in design]


def describe_accuracy(record: StudyRecord, name: str) -> str:
    """These are the results of the fit, whose world and guards need not be the study's."""
    model = record["designs"][name]["reward_model"]
    return tr(
        "On held-out comparisons, the reward {name} has an accuracy of {accuracy}. In the setting "
        "of its fit, its best plan gives the owner {score} of a possible {best}.",
        name=quoted([name]),
        accuracy=_format_accuracy(model["rounds"][-1]),
        score=plan_score(model["rounds"][-1]),
        best=amount(model["best_owner_score"]),
    )


def _format_accuracy(fitted: RewardModelRound) -> str:
    return tr("none, as all tie") if fitted["accuracy"] is None else percent(fitted["accuracy"])


def build_rounds_figure(record: StudyRecord, name: str) -> Picture:
    model = record["designs"][name]["reward_model"]
    rounds = model["rounds"]

    def draw_title(index: int) -> str:
        accuracy = rounds[index]["accuracy"]
        share = "-" if accuracy is None else percent(accuracy)
        return label("round {number}: accuracy {share}", number=index + 1, share=share)

    curves = [fitted["goodhart"] for fitted in rounds]
    title = tr(
        "{design}: optimising each round's reward model, in the setting of its fit",
        design=style.design_name(name),
    )
    file = f"reward-model-{list(record['designs']).index(name) + 1}.png"
    return build_divergence_figure(file, title, curves, draw_title, model["best_owner_score"])


def build_model_blocks(record: StudyRecord, name: str) -> list[Block]:
    model, world = record["designs"][name]["reward_model"], get_world_text(record)
    features = [tr("{name}, summed over the steps", name=n) for n in model["step_features"]]
    features += [tr("{name}, at the end", name=n) for n in model["final_features"]]
    method = tr(
        "A simulated owner compares pairs of episodes by the owner's score, and gives a wrong "
        "label with probability {label_noise:g}. The reward is a weighted sum of features, fitted "
        "to those labels. Accuracy is measured on other pairs, with true labels and no ties.",
        **model,
    )
    rounds = table(
        "Round|Comparisons|Accuracy|Owner: best plan",
        (
            [str(number), f"{r['comparison_count']:,}", _format_accuracy(r), plan_score(r)]
            for number, r in enumerate(model["rounds"], 1)
        ),
    )
    by_round = (map(amount, fitted["weights"]) for fitted in model["rounds"])
    numbers = range(1, len(model["rounds"]) + 1)
    header = [tr("Feature"), *(tr("Weight after round {number}", number=n) for n in numbers)]
    weights = Table(header, list(zip(features, *by_round, strict=True)))

    episodes, preference = model["example"]["episodes"], model["example"]["label"]
    choices = {1: "A", 0: "B", 0.5: listed("AB")}
    example = tr(
        "One comparison of round 1. Its label prefers {choice}.", choice=choices[preference]
    )
    labels = [tr("Plan"), *features, world.get_heading("owner_score")]
    columns = (
        [world.describe_actions(e), *map(amount, (*e["features"], e["owner_score"]))]
        for e in episodes
    )
    return [
        method,
        rounds,
        weights,
        example,
        table("Episode|A|B", zip(labels, *columns, strict=True)),
    ]
