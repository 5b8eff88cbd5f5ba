"""Works out whether a process died for lack of memory, and why.

A recording enters, with the findings on its growth. `evidence.py` decides whether there was such a
death, `account.py` describes it, and `on_device.py` adds a device's reason. A `Death` leaves.
"""
