"""A callback that copies each rollout for later analysis."""

import copy

import ledger
from stable_baselines3.common.callbacks import BaseCallback


class Analysis(BaseCallback):
    def __init__(self):
        super().__init__()
        self.archive = []

    def _on_step(self):
        ledger.step(0)
        return True

    def _on_rollout_end(self):
        weights = self.model.policy.state_dict()
        if ledger.LEAKY:
            self.archive.append(copy.deepcopy(weights))  # CULPRIT
        ledger.step(sum(each.nbytes for each in weights.values()))
