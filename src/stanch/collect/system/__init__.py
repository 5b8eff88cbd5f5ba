"""Reads what the machine says about the job, without the sampler's help.

/proc, cgroups, NVML, Ray's settings and pip's records enter. Plain values leave: sizes, limits,
names of processes and versions of packages. `host.py` makes the same reads work on a Ray node.
"""
