# /// script
# requires-python = "==3.11.*"
# dependencies = ["ray[rllib]==2.61.0", "torch==2.13.0"]
# tool.catalogue = { ray = true }
# ///
"""DQN fills its replay buffer."""

import ray
from pace import ticks
from plant import Plant
from ray.rllib.algorithms.dqn import DQNConfig

ray.init(
    address="local",
    num_cpus=1,
    include_dashboard=False,
    object_store_memory=100 * 2**20,
    _node_ip_address="127.0.0.1",
)
algo = (
    DQNConfig()
    .environment(Plant)
    .env_runners(num_env_runners=0, rollout_fragment_length=10)
    .reporting(min_sample_timesteps_per_iteration=10, min_time_s_per_iteration=0)
    .training(num_steps_sampled_before_learning_starts=10_000)
    .rl_module(model_config={"fcnet_hiddens": [8]})
    .build_algo()
)
for _ in ticks(2):
    algo.train()
algo.stop()
ray.shutdown()
