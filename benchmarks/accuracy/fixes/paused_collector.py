"""A planner that turns the collector off for speed, and links its nodes both ways."""

import argparse
import gc
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Node:
    def __init__(self, state, parent=None):
        self.state, self.parent, self.children = state, parent, []
        if parent:
            parent.children.append(self)


def plan(rng):
    nodes = [Node(rng.random(256))]
    for _ in range(30):
        parent = nodes[rng.integers(len(nodes))]
        nodes.append(Node(parent.state + rng.normal(size=256), parent))
    return max(node.state.sum() for node in nodes)


def main(seconds):
    gc.disable()
    rng, best = np.random.default_rng(0), 0.0
    for step in ticks(seconds, 12):
        best = max(best, plan(rng))
    print("best", best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
