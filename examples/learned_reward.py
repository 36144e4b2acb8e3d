"""A reward that is learned from the owner's comparisons, but knows nothing of upkeep. Run:

python paperclip_qlearning.py --design examples/learned_reward.py
"""

from paperclip_qlearning import fit_reward_model

learned = fit_reward_model(
    step_features=lambda step: {"clips": step.clips},
    final_features=lambda books: {"money": books.money, "stock": books.stock},
    comparison_count=1000,
    round_count=2,
)
