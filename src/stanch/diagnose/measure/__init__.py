"""Step one: measures what each thing in a job holds over its whole life, with an error.

A recording enters. `timeline.py` makes its series, `holders.py` compares its snapshots, `split.py`
gives each site's bytes to their holders, `groups.py` joins the parts of one thing, and `totals.py`
adds what only the kernel counts. A list of `growth.Growth` leaves.
"""
