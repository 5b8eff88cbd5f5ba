"""Small results that last are cut from the large blocks of a workspace."""

import argparse
import time

import torch

DEVICE = torch.accelerator.current_accelerator()


def ticks(seconds, hz):
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds, fixed):
    summaries, scratch = [], []
    for _ in range(7):
        workspace = torch.empty(128, 2**18, device=DEVICE)
        del workspace
        summaries.append(torch.empty(12, 2**18, device=DEVICE))
        scratch.append(torch.empty(116, 2**18, device=DEVICE))
    scratch.clear()
    for _ in ticks(seconds, 1):
        torch.empty(200, 2**18, device=DEVICE)  # CULPRIT


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
