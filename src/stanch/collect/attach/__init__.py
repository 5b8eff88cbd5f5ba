"""Brings the sampler into processes that are already running, for `stanch attach`.

A pid enters. The tables of a sampler that runs in that process leave, or else a `RefusalError` with
the cause and a remedy. `entry.py` drives the steps.
"""
