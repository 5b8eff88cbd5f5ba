"""Deep Q-learning on a game of catch, from pixels."""

import argparse
import random
import time
from collections import namedtuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

Transition = namedtuple("Transition", "state action reward next_state done")


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Catch:
    def reset(self):
        self.row, self.ball, self.paddle = 0, random.randrange(12), 6
        return self.screen()

    def screen(self):
        cells = np.zeros((12, 12), np.float32)
        cells[self.row, self.ball] = cells[11, self.paddle] = 1
        return cells.repeat(7, 0).repeat(7, 1)

    def step(self, action):
        self.paddle = min(11, max(0, self.paddle + action - 1))
        self.row += 1
        done = self.row == 11
        return self.screen(), float(done and self.ball == self.paddle), done


class Agent:
    def __init__(self):
        self.q = nn.Sequential(nn.AvgPool2d(7), nn.Flatten(), nn.Linear(144, 64), nn.ReLU(), nn.Linear(64, 3))
        self.optimizer = torch.optim.Adam(self.q.parameters(), 1e-3)
        self.memory = []
        self.epsilon = 0.3

    def act(self, state):
        if random.random() < self.epsilon:
            return random.randrange(3)
        with torch.no_grad():
            return self.q(torch.from_numpy(state)[None]).argmax().item()

    def remember(self, *fields):
        self.memory.append(Transition(*fields))

    def learn(self, size=16):
        if len(self.memory) < size:
            return
        columns = zip(*random.sample(self.memory, size))
        state, action, reward, next_state, done = (torch.as_tensor(np.array(c)) for c in columns)
        with torch.no_grad():
            target = reward.float() + 0.95 * self.q(next_state).amax(1) * ~done
        loss = F.smooth_l1_loss(self.q(state).gather(1, action[:, None])[:, 0], target)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


def main(seconds):
    random.seed(9)
    torch.manual_seed(9)
    env, agent = Catch(), Agent()
    state, caught = env.reset(), 0.0
    for step in ticks(seconds, 45):
        action = agent.act(state)
        next_state, reward, done = env.step(action)
        agent.remember(state, action, reward, next_state, done)
        state = env.reset() if done else next_state
        caught += reward
        if step % 6 == 0:
            agent.learn()
        if step % 220 == 0:
            print(f"step {step} caught {caught:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
