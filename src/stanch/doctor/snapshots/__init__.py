"""Decides which process gets a snapshot and when, and sees each snapshot through.

Readings, the live diagnosis and the doctor's requests enter. Snapshot, Inventory, TracedRun and
NativeStacks events leave for the recording, with a Note when snapshots keep failing.
"""
