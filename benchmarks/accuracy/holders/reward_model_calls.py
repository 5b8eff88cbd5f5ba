"""Tune a sampling policy on rewards that come back from a slow judge."""

import argparse
import asyncio

import numpy as np

CONCURRENCY = 4
LATENCY = 0.5


class Policy:
    def __init__(self):
        self.rng = np.random.default_rng(7)
        self.bias = np.zeros(128, np.float32)

    def generate(self):
        return self.bias + self.rng.standard_normal((160, 128), np.float32)  # CULPRIT

    def reinforce(self, logits, reward):
        self.bias += 0.01 * reward * (logits.mean(axis=0) - self.bias)


class Judge:
    def __init__(self):
        self.slots = asyncio.Semaphore(CONCURRENCY)

    async def grade(self, policy, logits):
        async with self.slots:  # CULPRIT
            await asyncio.sleep(LATENCY)
        policy.reinforce(logits, float(logits[:, 0].mean()))


async def train(seconds, fixed):
    loop = asyncio.get_running_loop()
    policy, judge = Policy(), Judge()
    begin = loop.time()
    while (elapsed := loop.time() - begin) < seconds:
        if not (fixed and judge.slots.locked()):
            logits = policy.generate()  # CULPRIT
            asyncio.create_task(judge.grade(policy, logits))  # CULPRIT
        await asyncio.sleep(0.05 - elapsed % 0.05)
    print(f"bias {policy.bias[0]:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()
    asyncio.run(train(args.seconds, args.fixed))
