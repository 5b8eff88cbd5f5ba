"""Whether a process died of memory, and why. `evidence.py` decides, and `account.py` tells it."""
