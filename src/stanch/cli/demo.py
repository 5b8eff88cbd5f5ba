"""The `stanch demo` command."""

import sys
import tempfile
import threading
import time
from pathlib import Path

from stanch.cli.run import conclude, start
from stanch.doctor.session import Options, Session
from stanch.report.stderr import Log, say
from stanch.supervise.supervisor import die_like
from stanch.units import format_size

_JOB = Path(__file__).parent.parent / "demo" / "cartpole.py"
_SECONDS = 42
_SECONDS_BETWEEN_LOG_LINES = 5


def _status(session: Session) -> str:
    diagnosis = session.latest
    if diagnosis is None:
        return "starting"
    state = "leak found" if diagnosis.verdict == "leak" else "watching"
    return f"{state}, {format_size(diagnosis.forecast.held_bytes)} held"


def _show_progress(session: Session, ended: threading.Event) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console, started = Console(stderr=True), time.monotonic()
    if not console.is_terminal:
        while not ended.wait(_SECONDS_BETWEEN_LOG_LINES):
            say(f"{time.monotonic() - started:.0f} of {_SECONDS} s: {_status(session)}")
        return
    columns = (BarColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task("", total=_SECONDS)
        while not ended.wait(0.25):
            elapsed = time.monotonic() - started
            progress.update(task, completed=elapsed, description=_status(session))


def demo() -> int:
    """Diagnose a small RL job that has a leak."""
    say(f"training a Q-learner on CartPole for {_SECONDS} s. It has one bug.")
    # The installed script would count as a library, but a copy counts as the user's code.
    with tempfile.TemporaryDirectory(prefix="stanch-demo-") as folder:
        script = Path(folder) / _JOB.name
        script.write_bytes(_JOB.read_bytes())
        session = start([sys.executable, str(script), str(_SECONDS)], Options(), say)
        ended = threading.Event()
        progress = threading.Thread(target=_show_progress, args=(session, ended))
        progress.start()
        outcome = session.wait()
        ended.set()
        progress.join()
    log = Log()
    conclude(session, outcome, None, log)
    log.flush()
    return die_like(outcome.exit_code)
