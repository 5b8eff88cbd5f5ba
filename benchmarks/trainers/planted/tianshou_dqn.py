"""Tianshou's off-policy trainer, with a hook that opens a figure at each epoch and closes none."""

import sys

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net


def make_envs(count):
    envs = DummyVectorEnv([lambda: gym.make("MountainCar-v0")] * count)
    envs.seed(0)
    return envs


def plot_values(epoch, steps):
    grid = np.stack(np.meshgrid(np.linspace(-1.2, 0.6, 64), np.linspace(-0.07, 0.07, 64)), -1)
    with torch.no_grad():
        values = net(grid.reshape(-1, 2))[0].max(1).values.reshape(64, 64).numpy()
    plt.figure(figsize=(8, 6))
    plt.imshow(values, origin="lower")
    plt.colorbar()
    plt.title(f"epoch {epoch}")
    plt.savefig("values.png")
    print("step", epoch)


np.random.seed(0)
torch.manual_seed(0)
envs = make_envs(8)
space = envs.action_space[0]
space.seed(0)
net = Net(state_shape=2, action_shape=3, hidden_sizes=[128, 128])
policy = DiscreteQLearningPolicy(model=net, action_space=space, eps_training=0.1)
algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), target_update_freq=320)
buffer = VectorReplayBuffer(8000, 8)
algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(algorithm, envs, buffer, exploration_noise=True),
        test_collector=Collector(algorithm, make_envs(1)),
        test_step_num_episodes=1,
        max_epochs=int(sys.argv[1]),
        epoch_num_steps=800,
        collection_step_num_env_steps=16,
        update_step_num_gradient_steps_per_sample=0.1,
        test_fn=plot_values,
        show_progress=False,
        verbose=False,
    )
)
print("RESULT weights", sum(p.double().abs().sum().item() for p in net.parameters()))
print("RESULT plot", float(plt.imread("values.png").sum(dtype=float)))
