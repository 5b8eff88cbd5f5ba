"""Keeps a leaking job alive, for `--heal` and `--restart`.

Each live diagnosis and each reading enter. Requests to the sampler to collect cycles or trim the
heap leave, as do signals to the job, new attempts, and the Healing and Restart events for them.
"""
