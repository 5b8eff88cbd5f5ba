"""Reads the job's code, to learn which lines fill a holder and whether anything limits it.

The walk and the nodes that have grown enter. The nodes leave with their storing lines and their
limits filled in, along with the job's step counters and the progress of its loops.
"""
