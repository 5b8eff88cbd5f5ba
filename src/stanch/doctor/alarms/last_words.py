"""Leaves the diagnosis behind before a death, since Kubernetes and Slurm kill stanch too."""

import contextlib
import os
from pathlib import Path

from stanch.collect.watched import WatchedProcess
from stanch.diagnose.diagnosis import Examination
from stanch.diagnose.model import Diagnosis
from stanch.diagnose.pools import host_forecast
from stanch.diagnose.running_out import find_running_out, is_nearly_full
from stanch.diagnose.thresholds import peaks
from stanch.doctor.parts import Parts
from stanch.recording.events import Limit, Reading
from stanch.report import sentences
from stanch.report.alarms import alarm_of_running_out
from stanch.report.brief import brief
from stanch.report.stderr import plain
from stanch.units import format_size

_LONGEST_MESSAGE = 4096  # The kubelet keeps only the end of a longer message.


class _TerminationLog:
    """The file that the kubelet shows in the pod's status. The job's own text there is kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._written = b""

    def show(self, lines: list[str]) -> None:
        """Write the lines. With none, empty the file, so the kubelet can fall back on the log."""
        whole = "stanch: " * bool(lines) + "".join(f"{plain(line)}\n" for line in lines)
        text = whole.encode()[:_LONGEST_MESSAGE].decode(errors="ignore").encode()
        if text == self._written:
            return
        with contextlib.suppress(OSError), self._path.open("r+b", buffering=0) as file:
            if file.read(_LONGEST_MESSAGE + 1) in (b"", self._written):
                # Write before truncating, so that a kill never finds the file empty.
                os.pwrite(file.fileno(), text, 0)
                file.truncate(len(text))
                self._written = text


class LastWords:
    """A Treatment that writes out the diagnosis so far when the job seems about to die."""

    def __init__(self, parts: Parts, log: Path | None) -> None:
        self._parts = parts
        self._recording = parts.local.recording
        self._log = _TerminationLog(log) if log and log.is_file() else None
        self._diagnosis: Diagnosis | None = None
        self._said: set[object] = set()

    def consider(self, examination: Examination) -> None:
        self._diagnosis = examination.diagnosis

    def do_without_diagnosis(self) -> None:
        self._diagnosis = None

    def _is_foreseen(self) -> bool:
        """Return whether the forecast says that memory runs out soon.

        Undecided growth does not count, since the job may only be loading.
        """
        if self._diagnosis is None or self._diagnosis.verdict not in ("leak", "bounded"):
            return False
        left = host_forecast(self._diagnosis.machines[0]).seconds_left
        return left is not None and left <= peaks.WARNING_SECONDS

    def _lines(self, limit: Limit) -> list[str]:
        name = sentences.named_limit(limit.source, limit.size)
        heading = f"{format_size(limit.room)} is left of {name}. The diagnosis so far:"
        return [heading, *(brief(self._diagnosis) if self._diagnosis else ["  There is none."])]

    def act(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        try:
            if reading.processes:
                self._speak_if_due(reading)
        except Exception as error:  # A failure here must not stop --restart.
            self._parts.report_failed_diagnosis(error)

    def _speak_if_due(self, reading: Reading) -> None:
        limit, diagnosis = reading.limit, self._diagnosis
        running_out = find_running_out(self._recording, [])
        signs = (
            is_nearly_full(limit) and reading.held >= peaks.LEAST_CAUSE_SHARE * limit.size,
            running_out is not None and running_out.seconds_left < peaks.LAST_CHANCE_SECONDS,
            self._is_foreseen(),
        )
        stage = any(signs) and (signs.index(True), diagnosis.verdict if diagnosis else None)
        if stage and stage not in self._said:
            self._said.add(stage)
            for line in self._lines(limit):
                self._parts.warn(line)
        if self._log:
            # The termination log wakes nobody and can be erased, so write it at the first sign.
            warning = (
                [alarm_of_running_out(running_out, 0, with_host=False).text] if running_out else []
            )
            self._log.show([*warning, *self._lines(limit)] if running_out or stage else [])

    def conclude(self, diagnosis: Diagnosis) -> None:
        """Update the termination log once the job has ended.

        The text stays if the job was told to end, since the kubelet may have evicted it for memory.
        """
        end = self._recording.end
        if not self._log or end is None:
            return
        if diagnosis.death and end.exit_code:
            self._log.show(["the job ran out of memory.", *brief(diagnosis)])
        elif end.told_at is None or end.timed_out:
            self._log.show([])
