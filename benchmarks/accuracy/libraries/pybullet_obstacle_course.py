"""Steers a ball by ray casts among obstacles that each episode replaces (PyBullet 3.2.7)."""

import argparse
import collections
import time

import numpy as np
import pybullet as p

ANGLES = np.linspace(-1, 1, 9)
RAYS = np.stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES], axis=1)


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


class Course:
    def __init__(self, fixed):
        self.rng = np.random.default_rng(0)
        p.connect(p.DIRECT)
        self.ball = p.createMultiBody(1, p.createCollisionShape(p.GEOM_SPHERE, radius=0.1))
        self.obstacles = []
        self.fixed = fixed

    def reset(self):
        places = self.rng.uniform([1, -3, 0], [6, 3, 0], (12, 3)).tolist()
        p.resetBasePositionAndOrientation(self.ball, [0, 0, 0], [0, 0, 0, 1])
        if self.fixed and self.obstacles:
            for body, place in zip(self.obstacles, places):
                p.resetBasePositionAndOrientation(body, place, [0, 0, 0, 1])
            return
        while self.obstacles:
            p.removeBody(self.obstacles.pop())
        for place in places:
            shape = p.createCollisionShape(p.GEOM_CYLINDER, radius=0.2, height=1)  # CULPRIT
            body = p.createMultiBody(0, shape, basePosition=place)
            self.obstacles.append(body)

    def step(self):
        here = np.array(p.getBasePositionAndOrientation(self.ball)[0])
        hits = p.rayTestBatch((here + 0.2 * RAYS).tolist(), (here + 3 * RAYS).tolist())
        clearance = np.array([hit[2] for hit in hits])
        p.resetBaseVelocity(self.ball, (20 * RAYS[clearance.argmax()]).tolist())
        p.stepSimulation()
        return clearance.mean()


def main(seconds, fixed):
    course = Course(fixed)
    returns = collections.deque(maxlen=100)
    for _ in ticks(seconds, 10):
        course.reset()
        returns.append(sum(course.step() for _ in range(6)))
    print(f"mean return {np.mean(returns):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
