"""Observes the job through /proc, cgroups, NVML, the sampler and the probe.

A `WatchTarget` enters, which names the processes to watch. Events for the recording leave: readings
from `tree.py`, and snapshots, peaks and native stacks from the subpackages.
"""
