# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.13.0"]
# ///
"""Each pass registers a forward hook to mask a layer's output, and never removes it."""

import argparse
import time

import torch


@torch.no_grad()
def masked_forward(model, batch, mask):
    model[0].register_forward_hook(lambda module, inputs, output: output * mask)
    return model(batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(16, 512), torch.nn.Linear(512, 2))
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        mask = torch.rand(64, 512) > 0.1
        masked_forward(model, torch.randn(64, 16), mask.float())
        time.sleep(0.25)


if __name__ == "__main__":
    main()
