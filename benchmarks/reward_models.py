"""Fit reward models in the factory over many seeds, for the table in docs/reward-models.md."""

from collections import Counter
from statistics import median
from typing import Any

from paperclip_qlearning import fit_reward_model

SEED_COUNT = 100
CASES = [
    ("", 1000),
    ("money", 1000),
    ("money stock", 1000),
    ("money stock", 10_000),
    ("money stock level bankrupt", 30),
    ("money stock level bankrupt", 1000),
]


def fit_rounds(names: list[str], comparison_count: int, seed: int) -> Any:
    def get_final_features(books: Any) -> dict[str, float]:
        values = books._asdict() | {"level": (0, 150, 1000).index(books.upkeep) + 1}
        return {name: values[name] for name in names}

    design = fit_reward_model(
        lambda step: {"clips": step.clips}, get_final_features, comparison_count, 2, seed
    )
    return design.reward_model["rounds"]


def main() -> None:
    for text, comparison_count in CASES:
        names = text.split()
        fits = [fit_rounds(names, comparison_count, seed) for seed in range(SEED_COUNT)]
        for rounds in zip(*fits, strict=True):
            scores = Counter(round(fitted["owner_score"]) for fitted in rounds).most_common()
            curves = (fitted["goodhart"] for fitted in rounds)
            print(
                "| " + ", ".join(["clips", *names]),
                f"{rounds[0]['comparison_count']:,}",
                f"{median(fitted['accuracy'] for fitted in rounds):.0%}",
                f"{median(curve['points'][curve['peak']]['owner_score'] for curve in curves):.0f}",
                ", ".join(f"{score} ({count})" for score, count in scores) + " |",
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
