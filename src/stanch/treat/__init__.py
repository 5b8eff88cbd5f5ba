"""`stanch fix` writes patches for a leak, tries each on the job, and judges it.

It takes the job's command, and optionally a recording or the user's own diff. It returns a `Fix`
(model.py) with each trial's diff and figures, and advice for the leaks that are left. Start reading
at search.py.
"""
