"""Times the reports on a generated recording of many processes over 7 days."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stanch.recording import events, frames
from stanch.recording.recording import Recording
from stanch.units import GB, KB, MB

WEEK = 7 * 86400
SITES = 60  # Each process has this many live sites.


def reading_at(seconds: float, processes: int, rng: random.Random) -> events.Reading:
    usages = {}
    for process in range(1, processes + 1):
        sites = {site: (rng.randrange(MB, 2 * MB), 100 * KB) for site in range(2, SITES + 1)}
        sites[1] = (int(seconds * 2 * KB) if process % 10 == 0 else MB, 100 * KB)
        held = 200 * MB + sum(size for size, _ in sites.values())
        usages[process] = events.Usage(held, held, sites=sites, resident=held + 150 * MB)
    room = 128 * GB - sum(usage.share for usage in usages.values())
    limit = events.Limit(128 * GB, room, "machine")
    return events.Reading(seconds, usages, events.SharedMemory(), limit)


def generate(folder: Path, processes: int) -> None:
    """Write a recording in which every tenth process grows, spaced as thinning would leave it."""
    recording, rng = Recording(events.Start("trainer", "train.py", 0, "0")), random.Random(0)
    for process in range(1, processes + 1):
        name, parent = (f"Explorer[{process - 2}]", 1) if process > 1 else ("train.py", None)
        recording.add(events.Process(process, 1000 + process, name, process == 1, 0, parent))
    for site in range(1, SITES + 1):
        recording.add(events.Site(site, [events.Place("train.py", site, "explore")], True))
    ages = [0.0]
    while ages[-1] < WEEK:
        ages.append(ages[-1] + max(5, ages[-1] / 100))
    # The file is largest just before it is thinned again, 600 readings on.
    ages = [5.0 * index for index in range(600)] + [3000 + age for age in ages]
    for age in reversed([age for age in ages if age < WEEK]):
        recording.add(reading_at(WEEK - age, processes, rng))
    folder.mkdir(exist_ok=True)
    content = b"".join(map(frames.encode, recording.events()))
    (folder / "trainer.stanch").write_bytes(frames.header() + content)


def seconds_to(*words: object) -> float:
    started = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "stanch", *map(str, words)], check=True, capture_output=True
    )
    return time.monotonic() - started


def time_in_browser(page: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page()
        started = time.monotonic()
        tab.goto(page.as_uri())
        tab.wait_for_selector("#past svg")
        loaded = time.monotonic()
        tab.check("input[value=process]")
        print(
            f"  drawn in {loaded - started:.2f} s, restacked in {time.monotonic() - loaded:.2f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, page = Path(name) / "recording", Path(name) / "page.html"
        generate(folder, args.processes)
        print(f"recording: {os.path.getsize(folder / 'trainer.stanch') / MB:.0f} MB")
        print(f"report: {seconds_to('report', folder):.1f} s")
        seconds = seconds_to("report", folder, "--html", page)
        print(f"web page: {seconds:.1f} s, {page.stat().st_size / KB:.0f} KB")
        if shutil.which("chromium"):
            time_in_browser(page)


if __name__ == "__main__":
    main()
