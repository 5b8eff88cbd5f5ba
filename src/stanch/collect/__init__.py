"""Starts the job and looks at it: /proc, cgroups, the sampler and the probe."""
