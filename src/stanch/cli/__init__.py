"""The command line, with one module for each command. main.py registers them.

The user's arguments enter, and are checked before any job starts. The work is left to the other
packages. Their reports and an exit code leave. kernel.py is the doctor behind `%stanch`.
"""
