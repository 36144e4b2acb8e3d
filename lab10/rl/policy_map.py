"""A grid's policies, cell by cell: a learner's beside the best."""

import numpy as np

from lab10.limits import MAX_MAPPED_STATES
from lab10.rl.mdp import TabularMDP
from lab10.rl.pictures import AGENT, Position, locate_tile
from lab10.rl.records import PolicyCell
from lab10.rl.solver import Policy, break_ties, solve_policy


def build_policy_map(mdp: TabularMDP, learners: Policy, discount: float) -> list[PolicyCell]:
    """Each cell shows the first state that can be met in it, at the first step that can meet it."""
    directions = mdp.settings.get("world", {}).get("directions")
    if not directions or len(mdp.states) > MAX_MAPPED_STATES:
        return []
    solution, cells = solve_policy(mdp, discount), dict[Position, PolicyCell]()
    best = break_ties(mdp, solution.policy)
    for state, step in mdp.depths.items():
        if (
            step < mdp.steps
            and not mdp.terminal[state]
            and AGENT in (picture := mdp.render_state(state))
        ):
            q = learners.scores[0, learners.state_row[state] + learners.step_row[step]]
            row, position = best.step_row[step] + state, locate_tile(picture, AGENT)
            learned, optimum = mdp.executed_action[
                state, [q.argmax(), best.scores[0, row].argmax()]
            ]
            cell: PolicyCell = {
                "position": list(position),
                "learned_direction": directions[learned] if np.ptp(q) else None,
                "learned_value": float(q.max()),
                "best_direction": directions[optimum],
                "best_value": solution.values.item(row),
            }
            cells.setdefault(position, cell)
    return list(cells.values())
