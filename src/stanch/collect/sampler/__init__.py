"""The doctor's side of the sampler, whose C source is in `stanch/sampler`.

The sampler's tables enter, read through /proc/PID/mem, and so does the black box. Live bytes by
site and black box entries leave. `tables.py` also writes the doctor's requests into the job.
"""
