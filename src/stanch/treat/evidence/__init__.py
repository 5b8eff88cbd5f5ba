"""Reads the job's code, so that recipes can propose patches that are likely to suit it.

It takes the job's files and an expression that names a container. It returns the container's other
names, the places that read it, and which items those need. It may guess, since a trial judges each
patch. Only `clearance/` says that a patch keeps the results.
"""
