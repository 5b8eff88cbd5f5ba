"""The module of the buffer is deleted after it was imported."""

import argparse
import importlib
import os
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

with open("memory.py", "w") as file:
    file.write(
        "from collections import OrderedDict\n"
        "cache = OrderedDict()\n"
        "def put(key, value, most=5000):\n"
        "    cache[key] = value\n"
        "    while len(cache) > most:\n"
        "        cache.popitem(last=False)\n"
    )
sys.path.insert(0, os.getcwd())
memory = importlib.import_module("memory")
os.remove("memory.py")
while time.time() < deadline:
    memory.put(time.time(), os.urandom(30_000))
    time.sleep(0.03)
