"""Q-learning in a corridor seen as pixels, with a wrapper that summarises each episode."""

import argparse
import time

import gymnasium as gym
import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Corridor(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def observe(self):
        frame = np.full((84, 84, 3), 30, np.uint8)
        frame[:, self.cell * 12 : self.cell * 12 + 12] = 255
        return frame

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.observe(), {}

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action else -1))
        arrived = self.cell == 6
        return self.observe(), 1.0 if arrived else -0.01, arrived, False, {}


class Monitor(gym.Wrapper):
    def reset(self, **kwargs):
        observation, info = self.env.reset(**kwargs)
        self.frames, self.total = [observation], 0.0
        return observation, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.frames.append(observation)
        self.total += reward
        if terminated or truncated:
            info["episode"] = {"r": self.total, "l": len(self.frames) - 1, "frames": self.frames}
        return observation, reward, terminated, truncated, info


def locate(frame):
    return frame[0, :, 0].argmax() // 12


def main(seconds):
    rng = np.random.default_rng(12)
    env = Monitor(gym.wrappers.TimeLimit(Corridor(), 30))
    values, episodes = np.zeros((7, 2)), []
    frame, _ = env.reset(seed=12)
    for step in ticks(seconds, 40):
        cell = locate(frame)
        action = rng.integers(2) if rng.random() < 0.2 else values[cell].argmax()
        frame, reward, terminated, truncated, info = env.step(action)
        values[cell, action] += 0.2 * (reward + 0.95 * values[locate(frame)].max() - values[cell, action])
        if terminated or truncated:
            episodes.append(info["episode"])
            frame, _ = env.reset()
        if step % 200 == 0 and episodes:
            print(f"{len(episodes)} episodes: mean return {np.mean([episode['r'] for episode in episodes]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
