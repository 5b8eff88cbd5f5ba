"""TorchRL's PPO trainer, with a hook that keeps the critic's features of each batch."""

import ledger
import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.envs import GymEnv
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.trainers.algorithms import PPOTrainer

body = torch.nn.Sequential(MLP(3, 2, num_cells=[64, 64]), NormalParamExtractor())
actor = ProbabilisticActor(
    TensorDictModule(body, ["observation"], ["loc", "scale"]),
    in_keys=["loc", "scale"],
    distribution_class=TanhNormal,
    return_log_prob=True,
)
values = MLP(3, 1, num_cells=[256, 64])


class Features:
    def __init__(self):
        self.seen = []

    def __call__(self, batch):
        features = values[0](batch["observation"]).detach()  # CULPRIT
        if ledger.LEAKY:
            self.seen.append(features)  # CULPRIT
        ledger.step(features.nbytes)
        return batch


trainer = PPOTrainer.from_env(
    GymEnv("Pendulum-v1"),
    actor=actor,
    critic=ValueOperator(values, ["observation"]),
    total_frames=100_000_000,
    frames_per_batch=256,
    minibatch_size=128,
)
trainer.register_op("batch_process", Features())
# TorchRL keeps every logged value, which is a leak of its own.
trainer.register_op("post_steps", lambda: trainer._log_dict.clear())
trainer.train()
