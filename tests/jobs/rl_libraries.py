"""RL libraries' own buffers, each 100 MB when full, or an environment that never ends."""

import sys
import time

import gymnasium as gym
import numpy as np

SIZE = 5000
SPACE = gym.spaces.Box(0.0, 1.0, (SIZE,), np.float32)


class Plant(gym.Env):
    observation_space, action_space = SPACE, gym.spaces.Discrete(2)

    def __init__(self, config=None):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        return SPACE.sample(), {}

    def step(self, action):
        self.steps += 1
        time.sleep(0.02)
        return SPACE.sample(), 0.0, False, False, {}


def endless():
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    config = PPOConfig().environment(Plant).rl_module(model_config={"fcnet_hiddens": [4]})
    runner = SingleAgentEnvRunner(config=config)
    while True:
        runner.sample(num_timesteps=20)
        runner.get_metrics()


def buffers():
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode
    from ray.rllib.policy.sample_batch import SampleBatch
    from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer, ReplayBuffer
    from stable_baselines3.common.buffers import ReplayBuffer as BaselinesBuffer

    episodes, batches = EpisodeReplayBuffer(capacity=4500), ReplayBuffer(capacity=5000)
    arrays = BaselinesBuffer(2500, SPACE, Plant.action_space, device="cpu")
    while True:
        seen = [np.ones(SIZE, np.float32) for _ in range(10)]
        nine = [0] * 9
        episode = SingleAgentEpisode(
            observations=seen, actions=nine, rewards=nine, len_lookback_buffer=0, terminated=True
        )
        episodes.add(episode)
        for observation in seen:
            batches.add(SampleBatch({"obs": observation[None].copy()}))
        for observation in seen[:5]:
            arrays.add(observation, observation, np.zeros(1), 0, False, [{}])
        time.sleep(0.8)


globals()[sys.argv[1]]()
