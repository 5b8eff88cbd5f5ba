"""RLlib's PPO with one remote runner, whose callback keeps a map of each step."""

import ledger
import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback


class Coverage(RLlibCallback):
    def __init__(self):
        super().__init__()
        self.maps = []

    def on_episode_step(self, *, episode, **others):
        visited = np.full((32, 32), episode.get_observations(-1)[0], np.float32)  # CULPRIT
        if ledger.LEAKY:
            self.maps.append(visited)  # CULPRIT
        ledger.step(visited.nbytes + 128)


ray.init(num_cpus=2, include_dashboard=False, object_store_memory=200 * 2**20)
config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1).callbacks(Coverage)
algorithm = config.training(train_batch_size_per_learner=512, num_epochs=2).build_algo()
while True:
    algorithm.train()
