"""The buffer's class is made from a template, so it has no source."""

import argparse
import os
import time

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

TEMPLATE = """
class Replay:
    def __init__(self):
        self.{field} = {{}}
        self.count = 0

    def push(self, item):
        self.{field}[self.count % {size}] = item
        self.count += 1
"""
made = {}
exec(compile(TEMPLATE.format(field="slots", size=6000), "<replay>", "exec"), made)
replay = made["Replay"]()
while time.time() < deadline:
    replay.push(os.urandom(30_000))
    time.sleep(0.03)
