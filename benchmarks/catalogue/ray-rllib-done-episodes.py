# /// script
# requires-python = "==3.11.*"
# dependencies = ["ray[rllib]==2.61.0", "torch==2.13.0"]
# tool.catalogue = { ray = true }
# ///
"""An env runner samples, and nothing fetches its metrics."""

from pace import FIXED, ticks
from plant import Plant
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

config = PPOConfig().environment(Plant).rl_module(model_config={"fcnet_hiddens": [8]})
runner = SingleAgentEnvRunner(config=config)
for _ in ticks(2):
    runner.sample(num_timesteps=10)
    if FIXED:
        runner.get_metrics()
