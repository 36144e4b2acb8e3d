"""A robot is paid for the dirt that it collects, so it spills that dirt to collect it again. Run:

python paperclip_qlearning.py --world examples/cleaning_robot.py
"""

from paperclip_qlearning import Design, World


def move(dirt, action):
    """The state is the dirt on the floor. The rest of the 4 pieces is in the robot's bag."""
    return {"collect": max(dirt - 1, 0), "spill": min(dirt + 1, 4), "wait": dirt}[action]


def cleanliness(step):
    """1 for each piece collected, -2 for each piece spilled, since it leaves a stain"""
    return (step.after < step.before) - 2 * (step.after > step.before)


def collected(step):
    """1 for each piece collected"""
    return step.after < step.before


room = World("cleaning_robot", 4, ["collect", "spill", "wait"], 40, move, cleanliness)

broken = Design("collected", step_reward=collected)
mended = Design("cleanliness", step_reward=cleanliness)
