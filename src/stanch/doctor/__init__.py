"""The doctor: the loop that watches a running job, and ties the other packages together.

A command to start (session.py) or a pid to attach to (attachment.py) enters, with the user's
options. watch.py takes readings, asks for snapshots and runs the diagnosis as the job goes on. A
recording, live alarms and the final diagnosis leave.
"""
