"""Reaches a job's workers on a Ray cluster that was started outside it.

`in_ray/` and `sitecustomize/` run in the job's interpreter, with nothing but Ray's own
libraries. The rest runs in the doctor.
"""
