"""One run from start to diagnosis. Whatever goes wrong in the doctor, the job goes on."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stanch.collect import command, proc
from stanch.collect.job import Job
from stanch.errors import StanchError
from stanch.recording import folder

if TYPE_CHECKING:
    from stanch.diagnose.model import Diagnosis
    from stanch.doctor.watch import Watch
    from stanch.recording.writer import Writer

_SECONDS_TO_WIND_UP = 30


@dataclass
class Outcome:
    exit_code: int  # negative for a signal
    timed_out: bool
    diagnosis: "Diagnosis | None"


class Session:
    def __init__(
        self,
        words: list[str],
        out: Path | None,
        limit: int | None,
        warn: Callable[[str], None],
    ) -> None:
        """Starts the job. Bad input raises StanchError before that."""
        arguments, environment = command.resolve(words), command.job_environment()
        self.path = folder.claim(out)
        try:
            self._job = Job(arguments, environment)
        except StanchError:
            self.path.unlink()
            if out is None:
                self.path.parent.rmdir()
            raise
        folder.mark_latest(self.path.parent)
        self._program = proc.name_of_command([proc.printable(os.fsencode(a)) for a in arguments])
        self.is_saved = False
        self._limit = limit
        self._warn = warn
        self._ended = threading.Event()
        self._writer: Writer | None = None
        self._watch: Watch | None = None

    @property
    def latest(self) -> "Diagnosis | None":
        return self._watch.latest if self._watch else None

    def _observe(self) -> None:
        try:
            # Imported once the job is under way, so that it does not wait for NumPy.
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            from importlib.metadata import version

            from stanch.doctor.watch import Watch
            from stanch.recording.events import Start
            from stanch.recording.writer import Writer

            start = Start(os.uname().nodename, self._program, time.time(), version("stanch"))
            self._writer = Writer(self.path, start)
            self._watch = Watch(self._job, self._writer, self._limit, self._warn)
            self._watch.run(self._ended)
        except Exception as error:
            self._lose_sight(f"stanch stopped watching after an internal error: {error!r}")

    def _lose_sight(self, text: str) -> None:
        self._warn(text)
        with contextlib.suppress(Exception):
            from stanch.recording.events import Note

            if self._writer:
                self._writer.add(Note(time.monotonic() - self._job.started, text))

    def wait(self, seconds: float | None) -> Outcome:
        observer = threading.Thread(target=self._observe, daemon=True)
        observer.start()
        code = self._job.wait(seconds, on_time_out=self._ended.set)
        elapsed = time.monotonic() - self._job.started
        self._ended.set()
        observer.join(_SECONDS_TO_WIND_UP)
        if self._job.timed_out:
            self._job.end_stragglers()
        return Outcome(code, self._job.timed_out, self._conclude(code, elapsed))

    def _conclude(self, code: int, elapsed: float) -> "Diagnosis | None":
        if self._writer is None:
            return None
        try:
            from stanch.diagnose.diagnosis import diagnose
            from stanch.recording.events import End

            self.is_saved = self._writer.finish(End(elapsed, code, self._job.timed_out))
            return diagnose(self._writer.recording)
        except Exception as error:
            self._warn(f"the diagnosis failed with an internal error: {error!r}")
            return None
