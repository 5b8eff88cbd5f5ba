"""Makes thumbnails of scraped WebP images, some of them cut short (Pillow 8.4.0)."""

import argparse
import io
import struct
import time

import numpy as np
from PIL import Image


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


class Crawl:
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.files = [self.photo() for _ in range(6)]

    def photo(self):
        file = io.BytesIO()
        pixels = self.rng.integers(0, 256, (200, 200, 3), np.uint8)
        Image.fromarray(pixels).save(file, "WEBP", lossless=True, method=0)
        return file.getvalue()

    def download(self):
        body = self.files[self.rng.integers(len(self.files))]
        if self.rng.random() < 0.3:
            body = body[: int(len(body) * self.rng.uniform(0.6, 0.95))]
        return body


def complete(body):
    return len(body) >= 8 + struct.unpack_from("<I", body, 4)[0]


def thumbnail(body):
    try:
        image = Image.open(io.BytesIO(body))  # CULPRIT
    except (OSError, RuntimeError):
        return None
    with image:
        return np.asarray(image.convert("RGB").reduce(8))


def main(seconds, fixed):
    crawl = Crawl()
    total, kept, skipped = np.zeros(3), 0, 0
    for _ in ticks(seconds, 20):
        body = crawl.download()
        pixels = None if fixed and not complete(body) else thumbnail(body)
        if pixels is None:
            skipped += 1
            continue
        total += pixels.mean(axis=(0, 1))
        kept += 1
    print(f"channel means {(total / max(kept, 1)).round()}, {skipped} skipped")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
