"""Watches a job that is already running, until it ends or the user has seen enough."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from stanch.collect import proc
from stanch.collect.outside import OutsideTarget
from stanch.diagnose.diagnosis import diagnose
from stanch.diagnose.model import Diagnosis
from stanch.doctor.parts import Parts
from stanch.doctor.watch import Watch
from stanch.recording import folder
from stanch.recording.events import End, Note

_CHECK_SECONDS = 0.25
_WHAT_RUN_ADDS = (
    "From outside, a leak cannot be told from a buffer that is filling. Under `stanch run`, "
    "the job's next start would also show the line, the holder, any ceiling, and the fix."
)


def watch_from_outside(
    pid: int, out: Path | None, limit: int | None, seconds: float | None, say: Callable[[str], None]
) -> tuple[Diagnosis, Path | None]:
    """Also return the recording's folder, if it is whole."""
    target, ended = OutsideTarget(pid), threading.Event()
    path = folder.claim(out)
    folder.mark_latest(path.parent)
    parts = Parts(path, target.program, say, on_alarm=None)
    parts.local.add(Note(0, _WHAT_RUN_ADDS))
    watch = Watch(target, parts.local, limit, parts)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: ended.set())
    say(f"watching {target.program}. Give it a minute, then press Ctrl-C for the diagnosis.")
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch.run, ended)
        while not wait([watching], _CHECK_SECONDS).done:
            if not proc.is_running(target.host, pid) or (seconds and target.now() >= seconds):
                ended.set()
        watching.result()
    has_ended = not proc.is_running(target.host, pid)
    is_saved = parts.local.finish(End(target.now(), None) if has_ended else None)
    return diagnose(parts.local.recording), path.parent if is_saved else None
