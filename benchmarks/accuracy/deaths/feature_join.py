"""A join on a key that is not unique multiplies the rows."""

import argparse
import time

import numpy as np
import pandas as pd


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def table(rng, rows, shops, prefix):
    frame = pd.DataFrame(rng.random((rows, 6)), columns=[f"{prefix}{n}" for n in range(6)])
    return frame.assign(shop=rng.integers(shops, size=rows))


def with_promotions(sales, promotions):
    return sales.merge(promotions, on="shop", how="left")  # CULPRIT


def main(seconds):
    rng = np.random.default_rng(0)
    sales, promotions = table(rng, 400_000, 500, "sale"), table(rng, 11_000, 500, "offer")
    weights = np.zeros(6)
    for _ in ticks(seconds, 10):
        batch = sales.iloc[rng.integers(len(sales), size=256), :6].to_numpy()
        weights -= 0.01 * batch.T @ (batch @ weights - 1) / 256
    features = with_promotions(sales, promotions)
    for _ in ticks(2, 10):
        features["offer0"].iloc[:256].mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    main(parser.parse_args().seconds)
