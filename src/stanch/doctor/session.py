"""One run from start to diagnosis. Whatever goes wrong in the doctor, the job goes on."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stanch.cluster.offer import blind_spot_of, variables_for_job
from stanch.collect import proc
from stanch.collect.names import name_of_command
from stanch.doctor.attempts import RestartPlan, numbered
from stanch.errors import StanchError
from stanch.recording import folder
from stanch.supervise import command
from stanch.supervise.supervisor import Supervisor

if TYPE_CHECKING:
    from stanch.diagnose.model import Diagnosis
    from stanch.doctor.cluster import ClusterWatch
    from stanch.doctor.parts import Parts
    from stanch.doctor.restart import Restarter
    from stanch.doctor.watch import Watch

_SECONDS_TO_WIND_UP = 30


@dataclass
class Outcome:
    exit_code: int  # negative for a signal
    timed_out: bool
    diagnosis: "Diagnosis | None"


@dataclass
class Options:
    out: Path | None = None
    limit: int | None = None
    on_alarm: str | None = None
    heal: bool = False
    restart: RestartPlan | None = None
    variables: dict[bytes, bytes] = field(default_factory=dict)  # added to the job's


class Session:
    def __init__(self, words: list[str], options: Options, warn: Callable[[str], None]) -> None:
        """Starts the job. Bad input raises StanchError before that."""
        arguments, for_ray = command.resolve(words), variables_for_job()
        self._environment = environment = command.job_environment(options.variables) | for_ray
        self.path = folder.claim(options.out)
        try:
            first = numbered(environment, 1) if options.restart else environment
            self._supervisor = Supervisor(arguments, first, restartable=bool(options.restart))
        except StanchError:
            self.path.unlink()
            if options.out is None:
                self.path.parent.rmdir()
            raise
        self._words = [proc.printable(os.fsencode(argument)) for argument in arguments]
        self.is_saved = False
        self._may_use_cluster = bool(for_ray)
        self._options = options
        self._warn = warn
        self._ended = threading.Event()
        self._parts: Parts | None = None
        self._watch: Watch | None = None
        self._cluster: ClusterWatch | None = None
        self._restarter: Restarter | None = None

    @property
    def latest(self) -> "Diagnosis | None":
        return self._watch.latest if self._watch else None

    def _in_thread(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                text = f"stanch stopped watching after an internal error: {error!r}"
                with contextlib.suppress(Exception):
                    (self._parts.lose_sight if self._parts else self._warn)(text)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _observe(self) -> None:
        # Imported once the job is under way, so that it does not wait for NumPy.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        from stanch.doctor.cluster import ClusterWatch
        from stanch.doctor.heal import Healer
        from stanch.doctor.on_alarm import AlarmCommand
        from stanch.doctor.parts import Parts
        from stanch.doctor.restart import Restarter
        from stanch.doctor.watch import Treatment, Watch
        from stanch.supervise.target import SupervisedTarget

        supervisor, options, warn = self._supervisor, self._options, self._warn
        on_alarm = AlarmCommand(options.on_alarm, supervisor, warn) if options.on_alarm else None
        self._parts = parts = Parts(self.path, name_of_command(self._words), warn, on_alarm)
        if blind_spot := blind_spot_of(self._words):
            parts.lose_sight(blind_spot)
        treatments: list[Treatment] = [Healer(parts.local, parts.tell_once)] if options.heal else []
        if options.restart:
            self._restarter = Restarter(
                supervisor, self._environment, options.restart, parts.local, warn
            )
            treatments.append(self._restarter)
        self._watch = watch = Watch(
            SupervisedTarget(supervisor),
            parts.local,
            options.limit,
            parts,
            treatments=treatments,
        )
        if self._may_use_cluster:
            self._cluster = cluster = ClusterWatch(
                supervisor, parts, options.limit, watch, options.heal
            )
            self._in_thread(lambda: cluster.run(self._ended))
        self._watch.run(self._ended)

    def _stop_watching(self) -> None:
        self._ended.set()
        if self._cluster:
            self._cluster.stop()

    def limit_time(self, seconds: float) -> None:
        self._supervisor.limit_time(seconds)

    def wait(self, leave_nothing: bool = False) -> Outcome:
        observer = self._in_thread(self._observe)
        code = self._supervisor.wait(on_time_out=self._stop_watching)
        while self._restarter and self._restarter.start_again():
            code = self._supervisor.wait(on_time_out=self._stop_watching)
        self._supervisor.witness.close()
        elapsed = time.monotonic() - self._supervisor.started
        self._stop_watching()
        observer.join(_SECONDS_TO_WIND_UP)
        if self._cluster:
            self._cluster.close()
        if self._supervisor.timed_out or leave_nothing:
            self._supervisor.end_stragglers()
        return Outcome(code, self._supervisor.timed_out, self._conclude(code, elapsed))

    def _conclude(self, code: int, elapsed: float) -> "Diagnosis | None":
        if self._parts is None:
            return None
        try:
            from stanch.diagnose.machines import diagnose_job
            from stanch.recording.events import End

            end = End(elapsed, code, self._supervisor.timed_out, told_at=self._supervisor.told_at)
            self.is_saved = self._parts.local.finish(end)
            return diagnose_job([writer.recording for writer in self._parts.writers])
        except Exception as error:
            self._parts.report_failed_diagnosis(error)
            self._warn("there is no diagnosis of this run.")
            return None
