"""Tianshou's off-policy trainer, with a hook that keeps a sample of the buffer."""

import gymnasium as gym
import ledger
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

envs = DummyVectorEnv([lambda: gym.make("CartPole-v1")] * 8)
net = Net(state_shape=4, action_shape=2, hidden_sizes=[128, 128])
policy = DiscreteQLearningPolicy(model=net, action_space=envs.action_space[0], eps_training=0.1)
algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), target_update_freq=320)
buffer = VectorReplayBuffer(200_000, 8)
drift = []


def before_collecting(epoch, steps):
    if len(buffer):
        states = buffer.obs[buffer.sample_indices(1024)]  # CULPRIT
        if ledger.LEAKY:
            drift.append(states)  # CULPRIT
        ledger.step(states.nbytes)


algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(algorithm, envs, buffer, exploration_noise=True),
        test_collector=Collector(algorithm, DummyVectorEnv([lambda: gym.make("CartPole-v1")])),
        max_epochs=1000,
        epoch_num_steps=10_000,
        collection_step_num_env_steps=16,
        update_step_num_gradient_steps_per_sample=0.1,
        training_fn=before_collecting,
    )
)
