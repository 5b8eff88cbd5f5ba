"""Runs the job once under the doctor, with its input and output kept from the terminal.

A session takes over its process's signals and children, so each runs in a fork. The fork ends the
job as soon as its pipe closes, so nothing outlives `stanch fix`.
"""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from stanch.diagnose.model import Verdict
from stanch.doctor.session import Options, Session
from stanch.errors import StanchError
from stanch.intents import intents_here
from stanch.recording.reader import read_parts
from stanch.recording.recording import Recording
from stanch.treat.trials.isolation import Isolation
from stanch.treat.trials.overlay import Note, Overlay

_TICK_SECONDS = 0.5
_LAST_BYTES = 2000


@dataclass
class Progress:
    seconds: float = 0
    verdict: Verdict = "undecided"
    verdict_since: float = 0
    # Each entry has a time and all the counters. Entries start with the first iteration.
    counts: list[tuple[float, tuple[int, ...]]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)  # Only a seeded run makes notes.
    # This gives the last time at which each buffer was still filling.
    filling: dict[str | None, float] = field(default_factory=dict)

    def last_filling(self, holders: set[str | None]) -> float:
        return max((self.filling.get(holder, 0) for holder in holders), default=0)

    @property
    def seconds_at_work(self) -> float:
        return self.seconds - self.counts[0][0] if self.counts else 0


@dataclass
class Run:
    progress: Progress
    parts: list[Recording]
    last_words: str  # This is the last line that the job printed.

    @property
    def recording(self) -> Recording:
        return next(part for part in self.parts if not part.start.ray_node)

    @property
    def has_ended_by_itself(self) -> bool:
        return not (self.recording.end and self.recording.end.timed_out)

    @property
    def failure(self) -> str | None:
        end = self.recording.end
        if end and (end.timed_out or not end.exit_code):
            return None
        code = end.exit_code if end else None
        how = f"was killed by signal {-code}" if code and code < 0 else f"failed with code {code}"
        return f"The job {how}" + (f": {self.last_words}" if self.last_words else ".")


def _report_verdicts(session: Session, pipe: Connection) -> None:
    with contextlib.suppress(OSError):
        while not pipe.poll(_TICK_SECONDS):
            latest = session.latest
            filling = [f.holder for f in latest.findings if f.seconds_until_full] if latest else []
            pipe.send([latest.verdict if latest else "undecided", *filling])
    session.limit_time(0)


def _watch(start: Callable[[], Session], log: Path, pipes: tuple[Connection, ...]) -> None:
    parents, pipe = pipes
    parents.close()
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    try:
        session = start()
    except StanchError as error:
        pipe.send((str(error), error.exit_code))
        return
    threading.Thread(target=_report_verdicts, args=(session, pipe), daemon=True).start()
    session.wait(leave_nothing=True)


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LAST_BYTES))
        return "".join(file.read().decode(errors="replace").strip().splitlines()[-1:])


def run_job(
    words: list[str],
    isolation: Isolation,
    patched_texts: dict[str, bytes],
    is_enough: Callable[[Progress], bool],
    settings: dict[bytes, bytes],
) -> Run:
    with tempfile.TemporaryDirectory(prefix="stanch-fix-") as name:
        folder, progress = Path(name), Progress()
        overlay, log = Overlay(folder), folder / "output"
        log.touch()
        variables = isolation.variables(folder) | (overlay.variables() if patched_texts else {})
        options = Options(
            folder / "recording", intents=intents_here(), variables=variables | settings
        )

        def start() -> Session:
            isolation.enter(folder)
            overlay.fill(patched_texts)
            return Session(words, options, warn=lambda _: None)

        pipe, childs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        child = context.Process(target=_watch, args=(start, log, (pipe, childs)))
        child.start()
        childs.close()
        try:
            _follow(pipe, overlay, progress, is_enough)
        finally:
            pipe.close()
            child.join()
        progress.notes += overlay.new_notes()
        run = Run(progress, read_parts(options.out), _last_line(log))
    counts = progress.counts
    # Once a job is done, the time that it takes to exit is no stall.
    while run.has_ended_by_itself and counts[1:] and counts[-1][1] == counts[-2][1]:
        progress.seconds = counts.pop()[0]
    return run


def _follow(
    pipe: Connection, overlay: Overlay, progress: Progress, is_enough: Callable[[Progress], bool]
) -> None:
    started = time.monotonic()
    with contextlib.suppress(EOFError, ConnectionError):
        while not is_enough(progress):
            message = pipe.recv()
            if isinstance(message, tuple):
                raise StanchError(*message)
            progress.seconds = time.monotonic() - started
            verdict, *filling = message
            if verdict != progress.verdict:
                progress.verdict, progress.verdict_since = verdict, progress.seconds
            progress.filling |= dict.fromkeys(filling, progress.seconds)
            progress.notes += overlay.new_notes()
            if any(counts := overlay.counts()):
                progress.counts.append((progress.seconds, counts))
