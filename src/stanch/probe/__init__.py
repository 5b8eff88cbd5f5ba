"""Examines a sandboxed copy of the job. It never runs in the job itself.

The doctor's request and the sampler's table enter, and lines of JSON with holders, limits and
proofs leave. Only the standard library of Python 3.7 may be used. The doctor sends these files as
text, and `boot` loads them, so the job needs no path to stanch.
"""
