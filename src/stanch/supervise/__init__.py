"""Starts the job, passes signals and the terminal on to it, and ends it.

The user's command and the signals that stanch receives enter. The job's exit code leaves, and so
does a `WatchTarget`, through which `collect` measures the job's memory.
"""
