"""Looks at the job through /proc, cgroups, the sampler and the probe."""
