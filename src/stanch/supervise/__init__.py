"""Starts the job, passes signals on to it, and ends it. What it holds is `collect`'s concern."""
