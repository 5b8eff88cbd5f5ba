"""An environment collects its frames, and nothing calls render() or reset()."""

import argparse
import time

import gymnasium as gym
import numpy as np


class Screen(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}

    def render(self):
        return np.full((100, 150, 3), 255, np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    env = gym.wrappers.RenderCollection(Screen())
    env.reset()
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        env.step(0)
        time.sleep(0.05)


if __name__ == "__main__":
    main()
