"""Environments and scoring functions that are quick, and whose best controllers are known."""

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 12


class Drift(gymnasium.Env):
    """Hold x at 0. It is read as offset + scale x, and a step moves it by a quarter of the action."""

    action_space = spaces.Box(-1, 1, (1,), np.float32)
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, scale=1.0, offset=0.0, mishap=None):
        self.scale, self.offset, self.mishap = scale, offset, mishap

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps, self.episode = self.np_random.uniform(-1, 1), 0, seed
        return self.observation(), {}

    def observation(self):
        return np.array([self.offset + self.scale * self.x])

    def push(self, action):
        return float(action[0])

    def step(self, action):
        assert self.action_space.contains(action)
        self.x, self.steps = self.x + self.push(action) / 4, self.steps + 1
        reward = self.mishap(self.episode) if self.mishap and self.steps == 3 else None
        return self.observation(), -abs(self.x) if reward is None else reward, False, self.steps == STEPS, {}


class Switched(Drift):
    """The same with three settings, numbered from 5."""

    action_space = spaces.Discrete(3, start=5)

    def push(self, action):
        return action - 6


def episode_return(env, controller, seed):
    controller.reset()
    (observation, _), total, ended = env.reset(seed=seed), 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(controller.act(observation))
        total, ended = total + reward, terminated or truncated
    return total
