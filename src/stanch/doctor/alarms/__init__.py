"""Tells people about trouble while the job runs, and about a death that stanch may not survive.

Live diagnoses, readings and the recordings of an earlier attempt enter. Lines on stderr, Alarm
events, webhook posts, runs of the `--on-alarm` command and the pod's termination message leave.
"""
