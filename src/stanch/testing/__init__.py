"""The pytest plugin, with the fixtures `assert_no_leak` and `assert_peak_under`.

A test passes in one step of work as a callable. The step is first measured cheaply in the test's
own process, and a suspect is run again under `stanch run`. A pass, a warning or a failure leaves.
"""

# This variable is set in the run of pytest that stanch watches, which rerun.py starts.
RERUN = "STANCH_RERUN"
