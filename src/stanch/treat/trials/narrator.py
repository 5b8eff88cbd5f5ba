"""Shows on stderr how the runs of `stanch fix` are getting on."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console

from stanch.report.stderr import say
from stanch.treat.trials.run import Progress
from stanch.units import format_duration

_SECONDS_BETWEEN_LOG_LINES = 20
_STATES = {"leak": "it leaks", "undecided": "watching", "steady": "level", "bounded": "level"}


class ProgressDisplay:
    def __init__(self, longest: float) -> None:
        self._longest = longest

    def _status(self, title: str, progress: Progress) -> str:
        time = f"{progress.seconds:.0f} s of at most {format_duration(self._longest)}"
        return f"{title}: {time}, {_STATES[progress.verdict]}"

    @contextlib.contextmanager
    def running(self, title: str) -> Iterator[Callable[[Progress], None]]:
        console, due = Console(stderr=True), 0.0
        # The bar is redrawn by hand: a thread would not survive the fork that runs the job.
        bar = bars.Progress(
            bars.BarColumn(20),
            "{task.description}",
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = bar.add_task(title, total=self._longest)

        def show(progress: Progress) -> None:
            nonlocal due
            status = self._status(title, progress)
            if console.is_terminal:
                bar.update(task, completed=progress.seconds, description=status, refresh=True)
            elif progress.seconds >= due:
                due += _SECONDS_BETWEEN_LOG_LINES
                say(status)

        with bar if console.is_terminal else contextlib.nullcontext():
            yield show
