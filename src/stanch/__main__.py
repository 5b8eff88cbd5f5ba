"""The entry point."""

import os
import sys


def main() -> None:
    # PYTHONPATH is meant for the job. Its libraries may be built for another Python.
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    jobs = {os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p}
    sys.path[:] = [path for path in sys.path if path == home or path not in jobs]

    from stanch.cli.main import run_command

    run_command()


if __name__ == "__main__":
    main()
