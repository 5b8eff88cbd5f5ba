"""Reaches a job's workers on a Ray cluster that was started outside the job.

The pids of the job's drivers enter. A `WatchTarget` for each node leaves, which `collect` reads
like the local machine. `in_ray/` and `sitecustomize/` run in the job's interpreter, with nothing
but Ray's own libraries. The rest runs in the doctor.
"""
