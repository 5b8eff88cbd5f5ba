"""The pytest plugin."""

# This variable is set in the run of pytest that stanch watches, which rerun.py starts.
RERUN = "STANCH_RERUN"
