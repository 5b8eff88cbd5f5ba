"""Runs the job in isolation, with and without a patch, and judges the difference.

It takes the job's command, its leaks and a `Version` of its code. It returns a `Baseline` for the
unpatched run, a judged `Trial` for each patch, and a `Comparison` of seeded runs. runner.py starts
the runs, and judge.py says what counts as proof.
"""
