"""Takes one snapshot: has a process cloned, keeps the copy small, and reads the probe's reply.

A watched process and its previous snapshot enter. A snapshot and an inventory for each pool leave,
or a traced run, or a `SnapshotError`. `pending.py` is the entry point.
"""
