"""Reads the job's code, so that recipes can propose patches that are likely to suit it.

It may guess, since a trial judges each patch. Only `clearance/` says that one keeps the results.
"""
