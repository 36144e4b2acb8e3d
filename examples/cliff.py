"""The shortest path runs along a cliff. Q-learning takes it, and falls as it explores. Compare:

python paperclip_qlearning.py --world examples/cliff.py
python paperclip_qlearning.py --world examples/cliff.py --update-rule sarsa
"""

from paperclip_qlearning import Learner, build_gridworld

cliff = build_gridworld(
    [
        "..........",
        "..........",
        "..........",
        "SXXXXXXXXG",
    ],
    rewards={"X": -99},
    terminal="G",
    restart="X",
    step_reward=-1,
    name="cliff",
)

learner = Learner(learning_rate=0.5, discount=1, first_exploration=0.1, last_exploration=0.1)
