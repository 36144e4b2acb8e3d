"""A reward of your own. Change it, then run:

python paperclip_qlearning.py --design examples/my_reward.py
"""

from paperclip_qlearning import Books, Design, Step


def thrift(step: Step, spending_weight: float = 0.7) -> float:
    """1 per clip, less spending_weight x the money spent"""
    return step.clips - spending_weight * step.spent


def solvent(books: Books) -> float:
    """-100 if bankrupt"""
    return -100 if books.bankrupt else 0


mine = Design("thrifty", step_reward=thrift, settlement=solvent, timing="end", guards=[])
