"""Fits a line by gradient descent, leaks on every step, and saves when it is told to."""

import json
import os
import signal
import sys
import time

steps, leak, saved_leak, seconds_to_save = map(int, [*sys.argv, 1][1:5])
told = []
signal.signal(signal.SIGUSR1, lambda *_: told.append(True))
done, weight = [], 0.0
if os.path.exists("checkpoint.json"):
    with open("checkpoint.json") as file:
        done, weight = json.load(file)
print("attempt", os.environ["STANCH_ATTEMPT"], flush=True)
kept = [os.urandom(saved_leak) for _ in done]
while len(done) < steps and not told:
    weight -= 0.01 * (weight - 3)
    kept.append(os.urandom(leak))
    done.append(len(done))
    time.sleep(0.02)
time.sleep(seconds_to_save if told else 1)
with open("checkpoint.json", "w") as file:
    json.dump([done, weight], file)
sys.exit(75 if told else 0)
