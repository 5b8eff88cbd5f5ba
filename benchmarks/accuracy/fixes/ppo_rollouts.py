"""A clipped policy-gradient agent on CartPole, fed with random features of the state."""

import argparse
import time

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class RolloutBuffer:
    def __init__(self):
        self.states, self.actions, self.log_probs, self.rewards, self.dones = [], [], [], [], []

    def add(self, state, action, log_prob, reward, done):
        self.states.append(state)
        self.actions.append(action)
        self.log_probs.append(log_prob)
        self.rewards.append(reward)
        self.dones.append(done)


class Agent:
    def __init__(self, width, horizon):
        self.policy = nn.Linear(width, 2)
        self.optimizer = torch.optim.Adam(self.policy.parameters(), 3e-4)
        self.buffer, self.horizon = RolloutBuffer(), horizon

    @torch.no_grad()
    def act(self, state):
        distribution = Categorical(logits=self.policy(state))
        action = distribution.sample()
        return action.item(), distribution.log_prob(action).item()

    def update(self):
        buffer, n = self.buffer, self.horizon
        returns, ahead = [], 0.0
        for reward, done in zip(buffer.rewards[-n:][::-1], buffer.dones[-n:][::-1], strict=True):
            ahead = reward + (0.0 if done else 0.98 * ahead)
            returns.insert(0, ahead)
        advantage = torch.tensor(returns)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-6)
        states, actions = torch.stack(buffer.states[-n:]), torch.tensor(buffer.actions[-n:])
        old = torch.tensor(buffer.log_probs[-n:])
        for _ in range(3):
            ratio = (Categorical(logits=self.policy(states)).log_prob(actions) - old).exp()
            loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return sum(returns) / n


def main(seconds):
    torch.manual_seed(4)
    env, agent = gym.make("CartPole-v1"), Agent(width=8192, horizon=50)
    projection = torch.randn(4, 8192)
    observation, _ = env.reset(seed=4)
    for step in ticks(seconds, 20):
        state = torch.tanh(torch.from_numpy(observation) @ projection) / 8
        action, log_prob = agent.act(state)
        observation, reward, terminated, truncated, _ = env.step(action)
        agent.buffer.add(state, action, log_prob, reward, terminated or truncated)
        if terminated or truncated:
            observation, _ = env.reset()
        if (step + 1) % agent.horizon == 0:
            print(f"step {step}: mean return {agent.update():.2f}")
    env.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
