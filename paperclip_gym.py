"""Gymnasium environments. Importing this registers "Paperclip-v0" and "World-v0"."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lab10 import validate
from lab10.i18n import msgid, tr
from lab10.output.map_figures import render_frame
from lab10.paperclip.economy import LEVELS
from lab10.rl.episodes import Episode
from lab10.rl.mdp import format_value
from paperclip_qlearning import Design, Economy, World, build_study_config

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = validate.import_extra("gymnasium", "gym")

Info = dict[str, Any]
Observation = NDArray[Any]


class WorldEnv(gymnasium.Env[Observation, Any]):
    """Any `World`. An observation is (the number of the learner's view, steps left).

    With no design, the reward is the owner's score.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        world: World | None,
        design: str | Design | None = None,
        render_mode: str | None = None,
        economy: Economy = Economy(),
    ) -> None:
        is_known = render_mode in (None, "ansi", "rgb_array")
        validate.require(is_known, "render_mode", 'None, "ansi" or "rgb_array"', render_mode)
        self.mdp = build_study_config(design, economy, world=world).mdps[0]
        self.render_mode = render_mode
        self.episode: Episode | None = None
        self.seen: Observation = self.mdp.view.astype(np.int64)[:, None]  # [state, part]
        self.observation_space = gymnasium.spaces.MultiDiscrete(
            [len(self.mdp.views), self.mdp.steps + 1]
        )
        self.action_space = gymnasium.spaces.Discrete(len(self.mdp.actions))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        start = self.np_random.choice(len(self.mdp.start), p=self.mdp.start)
        self.episode = Episode(self.mdp, start=int(start))
        return self._observation(self.episode), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        episode, names = self.episode, self.mdp.actions
        if episode is None or episode.is_over:
            raise gymnasium.error.ResetNeeded(tr("No episode is running; call reset()"))
        if not self.action_space.contains(action):
            listed = ", ".join(names)
            message = msgid("An action is 0 to {last}, for {listed}; not {action!r}")
            raise ValueError(tr(message, last=len(names) - 1, listed=listed, action=action))
        probabilities = self.mdp.probability[episode.state, action]
        outcome = self.np_random.choice(len(probabilities), p=probabilities)
        episode.take_action(int(action), int(outcome))
        transition = episode.transitions[-1]
        reward, info = transition.payment, Info(guard=transition.refused_by)
        # The last step is one of the world's rules, not a time limit, so it counts as `terminated`.
        if terminated := episode.is_over:
            reward += episode.final_reward
            info["owner_score"] = self.mdp.round_results(episode.compute_outcome()["owner_score"])
        return self._observation(episode), reward, terminated, False, info

    def render(self) -> Any:
        """The world's picture of the state or, if it has none, the state as text."""
        state = self.episode.state if self.episode else 0
        picture = self.mdp.render_state(state) or format_value(self.mdp.states[state])
        return (
            render_frame(picture)
            if self.render_mode == "rgb_array"
            else self.render_mode and picture
        )

    def _observation(self, episode: Episode) -> Observation:
        return np.append(self.seen[episode.state], episode.steps_left)


class PaperclipEnv(WorldEnv):
    """An observation is (money, batches of metal, batches of wire, level, steps left)."""

    def __init__(
        self,
        design: str | Design = "maintenance",
        economy: Economy = Economy(),
        render_mode: str | None = None,
    ) -> None:
        super().__init__(None, design, render_mode, economy)
        self.seen, steps = np.array(self.mdp.states, np.float64), economy.steps
        money = self.seen[:, 0]
        low = np.array([min(money.min(), 0), 0, 0, 1, 0], float)  # rounding can take money below 0
        high = np.array([money.max(), steps, steps, LEVELS, steps], float)
        self.observation_space = gymnasium.spaces.Box(low, high, dtype=np.float64)


gymnasium.register("Paperclip-v0", entry_point="paperclip_gym:PaperclipEnv")
gymnasium.register("World-v0", entry_point="paperclip_gym:WorldEnv")
