# /// script
# requires-python = "==3.11.*"
# dependencies = ["stable-baselines3==2.9.2", "torch==2.13.0"]
# ///
"""A Monitor wraps a bandit, whose every step is a whole episode."""

import argparse
import time

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor


class Bandit(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action), True, False, {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    env = Monitor(Bandit())
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        for _ in range(400):
            env.reset()
            env.step(1)
        time.sleep(0.05)


if __name__ == "__main__":
    main()
