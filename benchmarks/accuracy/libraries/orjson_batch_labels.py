"""Classifies batches of products and publishes the labels as JSON (orjson 3.9.5)."""

import argparse
import time
import zlib

import numpy as np
import orjson

CLASSES = np.array([f"catalogue/home/section-{n:02}" for n in range(12)])


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


class Classifier:
    def __init__(self, rng):
        self.weights = rng.standard_normal((16, len(CLASSES)))

    def predict(self, features):
        logits = features @ self.weights
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        confidence = 1 / odds.sum(axis=1)
        labels = CLASSES[logits.argmax(axis=1)]  # CULPRIT
        return labels, confidence


class Publisher:
    def __init__(self):
        self.sent = self.checksum = 0

    def publish(self, message):
        body = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY, default=np.ndarray.tolist)  # CULPRIT
        self.checksum = zlib.crc32(body, self.checksum)
        self.sent += len(body)


def main(seconds, fixed):
    rng = np.random.default_rng(0)
    model, publisher = Classifier(rng), Publisher()
    histogram = np.zeros(10)
    for step in ticks(seconds, 15):
        labels, confidence = model.predict(rng.standard_normal((400, 16)))
        histogram += np.histogram(confidence, 10, (0, 1))[0]
        if fixed:
            labels = labels.tolist()
        publisher.publish({"batch": step, "labels": labels, "confidence": confidence})
    print(f"sent {publisher.sent} bytes, {histogram[-1] / histogram.sum():.0%} confident")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
