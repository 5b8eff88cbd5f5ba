"""skrl's sequential trainer, with a hook that keeps the policy's activations."""

import gymnasium as gym
import ledger
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import CategoricalMixin, DeterministicMixin, Model
from skrl.trainers.torch import SequentialTrainer
from torch import nn

env = wrap_env(gym.make_vec("CartPole-v1", num_envs=8, vectorization_mode="sync"))
spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
activations = []


def layers(outputs):
    return nn.Sequential(nn.Linear(4, 128), nn.Tanh(), nn.Linear(128, outputs))


class Policy(CategoricalMixin, Model):
    def __init__(self):
        Model.__init__(self, **spaces, device="cpu")
        CategoricalMixin.__init__(self)
        self.net = layers(2)

    def compute(self, inputs, role):
        return self.net(inputs["observations"]), {}  # CULPRIT


class Value(DeterministicMixin, Model):
    def __init__(self):
        Model.__init__(self, **spaces, device="cpu")
        DeterministicMixin.__init__(self)
        self.net = layers(1)

    def compute(self, inputs, role):
        return self.net(inputs["observations"]), {}


def watch(module, inputs, output):
    if not output.requires_grad:
        if ledger.LEAKY:
            activations.append(output)  # CULPRIT
        ledger.step(output.nbytes + 500)


models = {"policy": Policy(), "value": Value()}
models["policy"].net[1].register_forward_hook(watch)
memory = RandomMemory(memory_size=128, num_envs=env.num_envs, device="cpu")
agent = PPO(models=models, memory=memory, **spaces, device="cpu", cfg={"rollouts": 128})
SequentialTrainer(env=env, agents=agent, cfg={"timesteps": 10_000_000, "headless": True}).train()
