"""Holds every number that a diagnosis turns on, by subject. Each says what it guards against.

Nothing enters, and only constants leave, which the diagnosis and the doctor read. Sizes are in
bytes, and rates in bytes a second. `make replay` shows what a change to a number does.
"""
