"""Watches a job that is already running, until it ends or the user has seen enough."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from stanch.collect.attach.entry import Entry
from stanch.collect.attach.refusals import RefusalError
from stanch.collect.attach.target import AttachedTarget
from stanch.collect.system.outside import OutsideTarget
from stanch.diagnose.diagnosis import diagnose
from stanch.diagnose.model import Diagnosis
from stanch.doctor.alarms.on_alarm import AlarmCommand, PlainParent
from stanch.doctor.parts import Parts
from stanch.doctor.watch import Watch
from stanch.errors import StanchError
from stanch.recording import folder
from stanch.recording.events import End, Note
from stanch.recording.recording import Recording
from stanch.units import Share

_CHECK_SECONDS = 0.1
_FIRST_ANSWER_SECONDS = 10  # After this long, the first answer stops waiting for more processes.
_WHAT_MORE_SHOWS = (
    "From outside, a leak cannot be told from a buffer that is filling. Under `stanch run` or "
    "`stanch attach`, the job would also show the line, the holder, any ceiling, and the fix."
)


def target_to_enter(pid: int, say: Callable[[str], None]) -> OutsideTarget:
    """Return a target to attach to. If attaching is refused, say why and watch from outside."""
    target = AttachedTarget(pid)
    try:
        Entry(pid, target.usual_filters).check_access()
    except RefusalError as refusal:
        say(f"cannot attach to {target.program}: {refusal}. {refusal.remedy}")
        return OutsideTarget(pid, needs_maps=False)
    except OSError:
        raise StanchError(f"process {pid} has just ended") from None
    return target


class Attachment:
    def __init__(
        self,
        target: OutsideTarget,
        out: Path | None,
        limit: int | Share | None,
        on_alarm: str | None,
        say: Callable[[str], None],
        notify: str | None = None,
    ) -> None:
        if (path := folder.claim(out, say)) is not None:
            folder.mark_latest(path.parent)
        self.folder, self.is_saved, self.ended = path and path.parent, False, threading.Event()
        self._target, self._say = target, say
        command = AlarmCommand(on_alarm, PlainParent(), say) if on_alarm else None
        self._parts = Parts(path, target.program, target.started, say, command, notify)
        if target.approach == "outside":
            self._parts.local.add(Note(0, _WHAT_MORE_SHOWS))
        self.watch = Watch(target, self._parts.local, limit, self._parts)

    def declare(self, intents: dict[str, int | None]) -> None:
        self._parts.declare(intents)

    @property
    def recording(self) -> Recording:
        return self._parts.local.recording

    def _answer(self, on_holders: Callable[[Diagnosis], None]) -> bool:
        """Report the holders if known, and return whether they were. If overdue, say why."""
        latest, is_due = self.watch.latest, self._target.now() > _FIRST_ANSWER_SECONDS
        if latest and latest.holders and (is_due or self.watch.has_all_inventories):
            on_holders(latest)
            return True
        for note in latest.notes if latest and is_due else ():
            if note.startswith("No snapshot") or "is seen from outside only" in note:
                self._parts.tell_once(note)
        return False

    def run(
        self,
        seconds: float | None,
        on_holders: Callable[[Diagnosis], None] | None = None,
        greets: bool = True,
    ) -> None:
        """Watch until the job ends, time is up or a signal comes. Call this in the main thread.

        `on_holders` gets the first diagnosis that has holders.
        """
        target, ended = self._target, self.ended
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: ended.set())
        if greets:
            verb = "attached to" if target.approach == "attached" else "watching"
            self._say(
                f"{verb} {target.program}. Give it a minute, then press Ctrl-C for the diagnosis."
            )
        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(self.watch.run, ended)
            try:
                while not wait([watching], _CHECK_SECONDS).done:
                    if target.has_ended() or (seconds and target.now() >= seconds):
                        ended.set()
                    elif on_holders and self._answer(on_holders):
                        on_holders = None
            finally:
                ended.set()
            if isinstance(error := watching.exception(), Exception):
                self._parts.report_failure(error)
        code = target.exits.get(target.main_pid or 0)
        end = End(target.now(), code) if target.has_ended() else None
        self.is_saved = self._parts.local.finish(end)

    def diagnosis(self) -> Diagnosis:
        """Return the final diagnosis, and send any death to the webhook."""
        diagnosis = diagnose(self.recording)
        self._parts.send_death(diagnosis)
        self._parts.close()
        return diagnosis
