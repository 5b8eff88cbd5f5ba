"""The entry point."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:  # `signal` imports `enum`, which would leave PID 1 without handlers for 50% longer.
    import _signal as signal


def _end_on_signals() -> None:
    """Make signals end stanch until there is a job to pass them to.

    PID 1 needs explicit handlers, since it receives no signal for which it has none.
    """
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            continue
        is_init = os.getpid() == 1
        signal.signal(number, (lambda got, _: os._exit(128 + got)) if is_init else signal.SIG_DFL)


def main() -> None:
    _end_on_signals()
    # PYTHONPATH is meant for the job, and its libraries may be built for another Python.
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    jobs = {os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p}
    sys.path[:] = [path for path in sys.path if path == home or path not in jobs]

    from stanch.cli.main import run_command

    run_command()


if __name__ == "__main__":
    main()
