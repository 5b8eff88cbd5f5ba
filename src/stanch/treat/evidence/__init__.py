"""Reads the job's code for anything that a patch could change.

Each check gives a doubt, as a sentence, or None. It gives None only if it knows every use that it
meets to be harmless: what it cannot follow is a doubt.
"""
