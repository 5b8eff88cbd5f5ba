"""TorchRL's PPO, with a log that keeps each whole rollout although only its rewards are read."""

import sys

import gymnasium as gym
import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, OneHotCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

SIDE, FRAMES = 20, 256


class Catch(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (SIDE * SIDE,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def screen(self):
        pixels = np.zeros((SIDE, SIDE), np.float32)
        pixels[self.row, self.column] = pixels[-1, self.paddle] = 1
        return pixels.ravel()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, self.np_random.integers(SIDE), SIDE // 2
        return self.screen(), {}

    def step(self, action):
        self.paddle = min(max(self.paddle + int(action) - 1, 0), SIDE - 1)
        self.row += 1
        landed = self.row == SIDE - 1
        caught = landed and abs(self.paddle - self.column) <= 1
        return self.screen(), float(caught), landed, False, {}


def catch_rate(rollouts):
    caught = sum(rollout["next", "reward"].sum().item() for rollout in rollouts)
    return caught / sum(rollout["next", "done"].sum().item() for rollout in rollouts)


def train(iterations):
    torch.manual_seed(5)
    env = GymWrapper(Catch())
    env.set_seed(5)
    policy = MLP(SIDE * SIDE, 3, num_cells=[128, 64], activation_class=nn.Tanh)
    actor = ProbabilisticActor(
        TensorDictModule(policy, in_keys=["observation"], out_keys=["logits"]),
        in_keys=["logits"],
        spec=env.action_spec,
        distribution_class=OneHotCategorical,
        return_log_prob=True,
    )
    critic = ValueOperator(MLP(SIDE * SIDE, 1, num_cells=[128, 64]), in_keys=["observation"])
    advantage = GAE(gamma=0.99, lmbda=0.95, value_network=critic, average_gae=True)
    objective = ClipPPOLoss(actor, critic)
    optimizer = torch.optim.Adam(objective.parameters(), lr=1e-3)
    collector = Collector(env, actor, frames_per_batch=FRAMES, total_frames=FRAMES * iterations)

    history = []
    for iteration, rollout in enumerate(collector, 1):
        with torch.no_grad():
            advantage(rollout)
        for _ in range(4):
            for indices in torch.randperm(FRAMES).split(64):
                losses = objective(rollout[indices])
                loss = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        history.append(rollout.cpu())  # CULPRIT
        print(f"step {iteration} catch rate {catch_rate(history[-10:]):.3f}")
    collector.shutdown()
    print("RESULT weights", sum(p.double().abs().sum().item() for p in actor.parameters()))
    print("RESULT catch rate", catch_rate(history[-10:]), catch_rate(history))


if __name__ == "__main__":
    train(int(sys.argv[1]))
