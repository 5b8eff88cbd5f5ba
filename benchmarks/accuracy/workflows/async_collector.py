"""A suspended coroutine keeps every response."""

import argparse
import asyncio
import os
import time

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


async def collect(inbox):
    transcript = []
    while True:
        transcript.append(await inbox.get())  # CULPRIT


async def main():
    inbox = asyncio.Queue(8)
    task = asyncio.create_task(collect(inbox))
    while time.time() < deadline:
        await inbox.put(os.urandom(25_000))  # CULPRIT
        await asyncio.sleep(0.03)
    task.cancel()


asyncio.run(main())
