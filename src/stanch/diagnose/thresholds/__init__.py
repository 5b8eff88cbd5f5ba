"""Every number that a diagnosis turns on, by subject. Each says what it guards against.

`make replay` shows what a change to one does. Sizes are bytes, and rates bytes a second.
"""
