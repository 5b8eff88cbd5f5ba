"""Advantage actor-critic on a batch of CartPole environments."""

import argparse
import time
from dataclasses import dataclass, field

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn import functional as F


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


@dataclass
class Rollout:
    log_probs: list = field(default_factory=list)
    values: list = field(default_factory=list)
    rewards: list = field(default_factory=list)
    masks: list = field(default_factory=list)
    states: list = field(default_factory=list)

    def reset(self):
        del self.log_probs[:]
        del self.values[:]
        del self.rewards[:]
        del self.masks[:]


def radial_basis(obs):
    distance = torch.tensor(obs)[:, :, None] - torch.linspace(-1.5, 1.5, 24)
    return torch.exp(-30 * distance**2).flatten(1)


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(96, 64), nn.Tanh(), nn.Linear(64, 2))
        self.critic = nn.Sequential(nn.Linear(96, 64), nn.Tanh(), nn.Linear(64, 1))

    def forward(self, obs):
        return Categorical(logits=self.actor(obs)), self.critic(obs)[:, 0]


def update(optimizer, rollout, future):
    returns = []
    for reward, mask in zip(reversed(rollout.rewards), reversed(rollout.masks)):
        future = reward + 0.98 * future * mask
        returns.insert(0, future)
    returns, values = torch.stack(returns), torch.stack(rollout.values)
    loss = F.mse_loss(values, returns) - (torch.stack(rollout.log_probs) * (returns - values.detach())).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    rollout.reset()
    return loss.item()


def main(seconds):
    torch.manual_seed(10)
    envs = gym.make_vec("CartPole-v1", num_envs=256, vectorization_mode="vector_entry_point")
    model, rollout = ActorCritic(), Rollout()
    optimizer = torch.optim.RMSprop(model.parameters(), 1e-3)
    obs, _ = envs.reset(seed=10)
    for step in ticks(seconds, 12):
        state = radial_basis(obs)
        policy, value = model(state)
        action = policy.sample()
        obs, reward, terminated, truncated, _ = envs.step(action.numpy())
        rollout.states.append(state)
        rollout.log_probs.append(policy.log_prob(action))
        rollout.values.append(value)
        rollout.rewards.append(torch.tensor(reward, dtype=torch.float32))
        rollout.masks.append(torch.tensor(~(terminated | truncated)))
        if len(rollout.rewards) == 6:
            with torch.no_grad():
                _, future = model(radial_basis(obs))
            loss = update(optimizer, rollout, future)
            if step % 60 == 5:
                print(f"{step} loss {loss:.3f}")
    envs.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
