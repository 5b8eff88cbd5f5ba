"""One run from start to diagnosis. Whatever goes wrong in the doctor, the job goes on."""

import contextlib
import mmap
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stanch.cluster.offer import blind_spot_of, variables_for_job
from stanch.collect.system import proc
from stanch.collect.system.names import name_of_job
from stanch.doctor.remedies.attempts import RestartPlan, numbered
from stanch.errors import StanchError, described
from stanch.recording import folder
from stanch.supervise import command
from stanch.supervise.supervisor import Supervisor
from stanch.units import MB, Share

if TYPE_CHECKING:
    from stanch.diagnose.model import Diagnosis
    from stanch.doctor.alarms.last_words import LastWords
    from stanch.doctor.cluster import ClusterWatch
    from stanch.doctor.parts import Parts
    from stanch.doctor.remedies.restart import Restarter
    from stanch.doctor.watch import Treatment, Watch

_SECONDS_TO_WIND_UP = 30
_SECONDS_FOR_LAST_ATTEMPT = 5
_ADDRESS_SPACE_FOR_NUMPY = 96 * MB


@dataclass
class Outcome:
    exit_code: int  # negative for a signal
    timed_out: bool
    diagnosis: "Diagnosis | None"


@dataclass
class Options:
    out: Path | None = None
    limit: int | Share | None = None
    intents: dict[str, int | None] = field(default_factory=dict)
    on_alarm: str | None = None
    notify: str | None = None
    heal: bool = False
    restart: RestartPlan | None = None
    until_decided: bool = False
    termination_log: Path | None = None
    # These are added to the job's environment.
    variables: dict[bytes, bytes] = field(default_factory=dict)


def _watchable(environment: dict[bytes, bytes], warn: Callable[[str], None]) -> dict[bytes, bytes]:
    """Return the environment with the sampler added, or unchanged if that fails."""
    try:
        return command.with_sampler(environment) | variables_for_job()
    except (StanchError, OSError) as error:
        warn(f"the job runs without the sampler, and is seen from outside only: {error}.")
        return environment


class Session:
    def __init__(self, words: list[str], options: Options, warn: Callable[[str], None]) -> None:
        """Start the job. Only a command that cannot be run raises StanchError."""
        arguments = command.resolve(words)
        # Warnings wait, since `warn` may start a thread, and the supervisor must be made first.
        problems: list[str] = []
        environment = _watchable(
            command.received_environment() | options.variables, problems.append
        )
        self._path = folder.claim(options.out, problems.append)
        self.folder = self._path.parent if self._path else None
        self._options = options
        try:
            first = numbered(environment, 1) if options.restart else environment
            self._supervisor = Supervisor(arguments, first, restartable=bool(options.restart))
        except StanchError:
            self._leave_no_recording()
            raise
        for problem in problems:
            warn(problem)
        self._environment = environment
        self._words = [proc.printable(os.fsencode(argument)) for argument in arguments]
        self.is_saved = False
        self._warn = warn
        self._ended = threading.Event()
        self._parts: Parts | None = None
        self._watch: Watch | None = None
        self._cluster: ClusterWatch | None = None
        self._restarter: Restarter | None = None
        self._last_words: LastWords | None = None
        self._last_attempt_reader: threading.Thread | None = None

    @property
    def latest(self) -> "Diagnosis | None":
        return self._watch.latest if self._watch else None

    def _leave_no_recording(self) -> None:
        with contextlib.suppress(OSError):
            if self._path:
                self._path.unlink()
                if self._options.out is None:
                    self._path.parent.rmdir()

    def _lose_sight(self, error: Exception) -> None:
        with contextlib.suppress(Exception):
            if self._parts:
                self._parts.report_failure(error)
            else:
                self._warn(f"the job runs unwatched, since stanch failed: {described(error)}.")

    def _in_thread(
        self, work: Callable[[], None], on_error: Callable[[Exception], None]
    ) -> threading.Thread | None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                on_error(error)

        thread = threading.Thread(target=guarded, daemon=True)
        try:
            thread.start()
        except RuntimeError as error:  # The job has used up the threads or the address space.
            on_error(error)
            return None
        return thread

    def _treatments(self, parts: "Parts") -> list["Treatment"]:
        from stanch.doctor.alarms.last_words import LastWords
        from stanch.doctor.remedies.heal import Healer
        from stanch.doctor.remedies.restart import Restarter
        from stanch.doctor.until_decided import UntilDecided

        options, warn = self._options, self._warn
        self._last_words = LastWords(parts, options.termination_log)
        treatments: list[Treatment] = [self._last_words]
        if options.heal:
            treatments.append(Healer(parts.local, parts.tell_once))
        if options.restart:
            self._restarter = Restarter(
                self._supervisor, self._environment, options.restart, parts.local, warn
            )
            treatments.append(self._restarter)
        if options.until_decided:
            treatments.append(UntilDecided(parts.verdicts, lambda: self.limit_time(0)))
        return treatments

    def _observe(self) -> None:
        # Check for address space first, since OpenBLAS would end the process without an error.
        mmap.mmap(-1, _ADDRESS_SPACE_FOR_NUMPY, mmap.MAP_PRIVATE).close()
        # These are imported once the job is under way, so that the job does not wait for NumPy.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        from stanch.doctor.alarms.last_attempt import tell_of_last_attempt
        from stanch.doctor.alarms.on_alarm import AlarmCommand
        from stanch.doctor.cluster import ClusterWatch
        from stanch.doctor.parts import Parts
        from stanch.doctor.watch import Watch
        from stanch.supervise.target import SupervisedTarget

        supervisor, options, warn, path = self._supervisor, self._options, self._warn, self._path
        on_alarm = AlarmCommand(options.on_alarm, supervisor, warn) if options.on_alarm else None
        name = name_of_job(self._words)
        self._parts = parts = Parts(path, name, supervisor.started, warn, on_alarm, options.notify)
        parts.declare(options.intents)
        if blind_spot := blind_spot_of(self._words):
            parts.record_gap(blind_spot)
        if path and options.out:
            self._last_attempt_reader = self._in_thread(
                lambda: tell_of_last_attempt(path, parts),
                lambda error: warn(f"the last attempt cannot be read: {described(error)}."),
            )
        target, treatments = SupervisedTarget(supervisor), self._treatments(parts)
        self._watch = watch = Watch(
            target, parts.local, options.limit, parts, treatments=treatments
        )
        if b"STANCH_RAY" in self._environment:
            self._cluster = cluster = ClusterWatch(
                supervisor, parts, options.limit, watch, options.heal
            )
            self._in_thread(lambda: cluster.run(self._ended), self._lose_sight)
        watch.run(self._ended)

    def _stop_watching(self) -> None:
        self._ended.set()
        if self._cluster:
            self._cluster.stop()

    def limit_time(self, seconds: float) -> None:
        self._supervisor.limit_time(seconds)

    def wait(self, leave_nothing: bool = False) -> Outcome:
        observer = self._in_thread(self._observe, self._lose_sight)
        code = self._supervisor.wait(on_time_out=self._stop_watching)
        while self._restarter and self._restarter.start_again():
            code = self._supervisor.wait(on_time_out=self._stop_watching)
        self._supervisor.group_signals.close()
        elapsed = time.monotonic() - self._supervisor.started
        self._stop_watching()
        if observer:
            observer.join(_SECONDS_TO_WIND_UP)
        if self._last_attempt_reader:
            self._last_attempt_reader.join(_SECONDS_FOR_LAST_ATTEMPT)
        if self._cluster:
            self._cluster.close()
        if self._supervisor.timed_out or leave_nothing:
            self._supervisor.end_stragglers()
        is_stuck = observer is not None and observer.is_alive()
        return Outcome(code, self._supervisor.timed_out, self._conclude(code, elapsed, is_stuck))

    def _conclude(self, code: int, elapsed: float, is_stuck: bool) -> "Diagnosis | None":
        if (parts := self._parts) is None:
            self._leave_no_recording()
            return None
        try:
            from stanch.diagnose.machines import diagnose_job
            from stanch.recording.events import End, Gap

            if is_stuck:
                parts.local.add(Gap(parts.local.recording.last_read, None, "stanch was stuck"))
            end = End(elapsed, code, self._supervisor.timed_out, told_at=self._supervisor.told_at)
            self.is_saved = parts.local.finish(end)
            diagnosis = diagnose_job([writer.recording for writer in parts.writers])
            parts.send_death(diagnosis)
            if self._last_words:
                self._last_words.conclude(diagnosis)
            return diagnosis
        except Exception as error:
            parts.report_failed_diagnosis(error)
            self._warn("there is no diagnosis of this run.")
            return None

    def close(self) -> None:
        """Give the last alarms a moment to reach the webhook."""
        if self._parts:
            self._parts.close()
